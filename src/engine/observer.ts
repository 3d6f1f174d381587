/** What can be seen of every prompt to Cursor. The journal, the hourly budget and `doctor` watch it. */
import type { Part } from "../core/content.ts";
import type { CursorxError } from "../core/errors.ts";
import type { Usage } from "../core/events.ts";
import type { Effort } from "../core/model.ts";

export type PromptPurpose =
  // A new message, by who sent it and what for.
  | "user"
  | "subagent"
  | "review"
  | "search"
  | "title"
  | "summary"
  // What cursorx sends to see that message through. `goOn` follows a drop, and `fallback` a spent model.
  | "results"
  | "steer"
  | "correction"
  | "retry"
  | "goOn"
  | "fallback";

/** What is known of a prompt before it has a session. */
export interface PromptOrigin {
  host: string;
  /** The project, also where Cursor works in a private folder. */
  cwd: string;
  conversation: string;
  /** The model's id, with its tier. */
  model: string;
  purpose: PromptPurpose;
}

export interface PromptStart extends PromptOrigin {
  effort?: Effort;
  /** `spare` is a new session that was started ahead, and `rebuilt` one that is told the conversation so far. */
  session: "new" | "spare" | "warm" | "loaded" | "rebuilt";
  /** One word, such as `newMessage`, `toolsChanged` or `edited`. */
  why: string;
  sentBytes: number;
}

export interface PromptEnd {
  outcome: "completed" | "unconfirmed" | "cancelled" | "failed";
  error?: CursorxError;
  /** Counts the calls of the host's tools and of Cursor's own. */
  toolCalls: number;
  firstTokenMs?: number;
  ms: number;
  /** The tokens that were spent, if Cursor counted them. */
  usage?: Usage["spend"];
}

export interface PromptWatch {
  /** Called again, with the failure, if the answer then proves unusable. */
  end(end: PromptEnd): void;
  /** Shown to the user with this turn. */
  notice?: string;
}

/** An observer refuses a prompt by throwing from `admit` or `prompt`. Nothing is sent then. */
export interface PromptObserver {
  /** Called before a process is started or a spare is taken for a prompt. */
  admit?(origin: PromptOrigin): void;
  /** Called just before the prompt is sent. */
  prompt(start: PromptStart, parts: readonly Part[]): PromptWatch | undefined;
  /** Called for a failure that came before any prompt, such as a missing CLI. */
  failed?(origin: PromptOrigin, error: CursorxError): void;
}
