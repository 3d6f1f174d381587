/** Reasoning efforts, weakest first. */
export const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export type Effort = (typeof EFFORTS)[number];

/** The context size of a model that states none. */
export const DEFAULT_CONTEXT_WINDOW = 200_000;
export const OUTPUT_LIMIT = 32_000;

/** One model family of the account, with its options. */
export interface ModelInfo {
  /** The family id, such as `auto` or `claude-sonnet-4-6`. */
  id: string;
  name: string;
  /** Tokens, at the default context size. */
  contextWindow: number;
  /** The sizes on offer, as Cursor names them (`300k`, `1m`). Empty when there is no choice. */
  contextSizes: string[];
  efforts: Effort[];
  /** The effort that runs when none is asked for, where Cursor says so. */
  defaultEffort?: Effort;
  /** Whether thinking can be switched on and off. */
  thinking: boolean;
  /** Whether it has a Fast tier. */
  fast: boolean;
  /** Whatever else Cursor lets the user choose for it. Absent when there is nothing. */
  options?: ModelOption[];
  /** The names that the setting `aliases` gives to this family. */
  aliases?: ModelAlias[];
}

/** An option besides the context size, the effort, thinking and Fast, such as Auto's `optimize_for`. */
export interface ModelOption {
  id: string;
  name: string;
  values: string[];
  default: string;
}

export interface ModelAlias {
  name: string;
  /** The model id that the name stands for. */
  id: string;
  contextWindow: number;
  /** The name is also the id of one of the account's models, which lists show in any case. */
  shadows?: true;
}

/** What a user asked for. An option given here beats one spelled in the id. */
export interface ModelRequest {
  /** A family id, an `agent models` id or an older spelling, optionally ending in a size such as `@1m`; or an alias. */
  id: string;
  /** Becomes the nearest that the model has. Where thinking is a switch, `none` turns it off and the rest on. */
  effort?: Effort;
  /** Off unless asked for, since it costs more. */
  fast?: boolean;
  context?: string;
  /** Values by Cursor's id for the option. Each is applied exactly, or the request fails. */
  options?: Record<string, string>;
}

/** What Cursor confirmed before the prompt. */
export interface AppliedModel {
  /** An id that selects this family, tier and `options` again, such as `composer-2.5-fast` or `auto-cost`. */
  id: string;
  family: string;
  effort?: Effort;
  thinking?: boolean;
  fast: boolean;
  contextWindow: number;
  /** The value of each of the family's `options`, if it has any. */
  options?: Record<string, string>;
}
