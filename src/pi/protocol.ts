/**
 * What the extension and `cursorx pi-shim` say to each other, in JSON-RPC. A `ShimRequest`'s `type` is the method, and
 * the rest its params. Its replies come as progress, its dialogs as questions, and its `ClosingReply` as the result.
 * The notification `release` names a session whose run is over, or has gone to another provider.
 */
import type { HostCall } from "../core/events.ts";
import type { Effort } from "../core/model.ts";

/** Each request has it as `params.protocol`. That and the `error` result must stay, to report a mismatch. */
export const PROTOCOL = 3;

/** The Pi tool whose calls show what Cursor's own tools did. It runs nothing. */
export const CARD_TOOL = "cursor_tool";

/** Heads each line of a card's result that names a call which Cursor made behind it. */
export const MEANWHILE = "Meanwhile: ";

export interface AccountRequest {
  type: "login" | "status" | "logout";
  /** The one whose prompts `status` counts. */
  session?: string;
}

/** All that Pi knows before the first message. */
export interface PiSetup {
  cwd: string;
  model: string;
  effort?: Effort;
  apiKey?: string;
  /** The variables that come with Pi's stored credential. */
  env?: Record<string, string>;
  /** Pi saves no session, as with `--no-session`. */
  ephemeral?: boolean;
  /** Pi was started with `--no-mcp`. */
  noMcp?: boolean;
  /** The tools whose annotations, from an MCP server or an extension, do not mark them read-only. */
  notReadOnly?: string[];
}

export interface PiTurnRequest extends PiSetup {
  type: "turn";
  /** Absent from a one-off request, such as a summary that quotes the history. */
  session?: string;
  /** Pi is summarising its history, for a compaction or a branch. */
  summary?: boolean;
  toolChoice?: "auto" | "none";
  /** Pi's context as the provider got it, in the shape of any version. An extension's message is marked `note`. */
  context: unknown;
}

export type ShimRequest =
  | PiTurnRequest
  /** Waits for the outcome of the call on this card. */
  | { type: "outcome"; card: string }
  /** Goes on with the turn that stopped to show this card. */
  | { type: "resume"; card: string }
  /** Starts Cursor for a first message that is still to come. `tools` are the names of Pi's active ones. */
  | ({ type: "warm"; tools: string[] } & PiSetup)
  | AccountRequest
  | { type: "models" };

export type ShimReply =
  | { type: "text" | "thinking"; text: string }
  /** Shown as text, in a block of its own, since it is no part of the answer that Cursor remembers. */
  | { type: "plan"; text: string }
  /** Names a call that got no card, for Pi's history to keep. */
  | { type: "activity"; line: string }
  | { type: "call"; call: HostCall }
  /** The calls that wait for their cards behind this one. An abort must not leave them unseen. */
  | { type: "meanwhile"; calls: string[] }
  | { type: "outcome"; outcome: CardOutcome }
  | { type: "notice"; text: string }
  /** `truncated`: the answer was cut off at the model's output limit. */
  | { type: "done"; usage?: PiUsage; truncated?: boolean }
  | { type: "error"; message: string };

export type ClosingReply = Extract<ShimReply, { type: "done" | "error" }>;

/** Without options, it asks for a line of text. */
export interface Dialog {
  title: string;
  options?: string[];
}

/** The arguments of a call to `CARD_TOOL`. */
export type Card = { tool: string; subject: string; arguments: Record<string, unknown> };

export interface CardOutcome {
  text: string;
  failed: boolean;
  /** How to draw the text: as a diff, or folded to its first or its last lines. */
  view: "diff" | "head" | "tail";
}

/** Pi adds up `input` and `output` over the session, and takes `totalTokens` as the size of the context. */
export interface PiUsage {
  input: number;
  output: number;
  totalTokens: number;
}
