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
  /** Whether thinking can be switched on and off. */
  thinking: boolean;
  /** Whether it has a Fast tier. */
  fast: boolean;
}

/** What a user asked for. An option given here beats one spelled in the id. */
export interface ModelRequest {
  /** A family id, an `agent models` id or an older spelling, optionally ending in a size such as `@1m`. */
  id: string;
  /** Becomes the nearest that the model has. Where thinking is a switch, `none` turns it off and the rest on. */
  effort?: Effort;
  /** Off unless asked for, since it costs more. */
  fast?: boolean;
  context?: string;
}

/** What Cursor confirmed before the prompt. */
export interface AppliedModel {
  /** An id that selects this family and tier again, such as `composer-2.5-fast`. */
  id: string;
  family: string;
  effort?: Effort;
  thinking?: boolean;
  fast: boolean;
  contextWindow: number;
}
