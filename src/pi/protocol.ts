/**
 * What the extension and `cursorx pi-shim` say to each other, one JSON object to a line. Each request
 * gets any number of replies with its `id`, the last of which is a `done` or an `error`.
 */
import type { HostCall } from "../core/events.ts";
import type { Effort } from "../core/model.ts";

/** Whatever else changes with it, `protocol`, `id` and the `error` reply must stay, to report a mismatch. */
export const PROTOCOL = 1;

/** The Pi tool whose calls show what Cursor's own tools did. It runs nothing. */
export const CARD_TOOL = "cursor_tool";

export type AccountCommand = "login" | "status" | "logout";

export interface TurnRequest {
  type: "turn";
  cwd: string;
  /** Absent from a one-off request, such as a summary. */
  session?: string;
  model: string;
  effort?: Effort;
  apiKey?: string;
  /** Pi's context as the provider got it, in the shape of any version. */
  context: unknown;
}

export type Request =
  | TurnRequest
  /** Waits for the outcome of the call on this card. */
  | { type: "outcome"; card: string }
  /** Goes on with the turn that stopped to show this card. */
  | { type: "resume"; card: string }
  | { type: AccountCommand | "models" };

/** These get no reply. */
export type Notification =
  | { type: "cancel"; request: number }
  /** Without a choice, the dialog was dismissed or there is nobody to ask. */
  | { type: "answer"; dialog: number; choice?: string }
  /** Pi's run is over or with another provider, so nothing that the session still has open will be taken up. */
  | { type: "release"; session: string };

export type Reply =
  | { type: "text" | "thinking"; text: string }
  /** Shown as text, in a block of its own, since it is no part of the answer that Cursor remembers. */
  | { type: "plan"; text: string }
  | { type: "call"; call: HostCall }
  /** The calls that wait for their cards behind this one. An abort must not leave them unseen. */
  | { type: "meanwhile"; calls: string[] }
  | { type: "outcome"; outcome: CardOutcome }
  | ({ type: "dialog"; dialog: number } & Dialog)
  | { type: "notice"; text: string }
  | { type: "done"; usage?: TokenCounts }
  | { type: "error"; message: string };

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
export interface TokenCounts {
  input: number;
  output: number;
  totalTokens: number;
}
