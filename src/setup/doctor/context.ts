import { DEFAULT_LIMITS as BRIDGE_LIMITS } from "../../bridge/limits.ts";
import type { Env } from "../../core/folders.ts";
import { DEFAULT_LIMITS as CURSOR_LIMITS } from "../../cursor/limits.ts";

/** The product's own limits, and one for all that a check does in its scratch folder, however lively the model. */
export const DEFAULT_LIMITS = { ...CURSOR_LIMITS, ...BRIDGE_LIMITS, rehearsalMs: 3 * 60_000 };

/** What every check that starts the CLI is given. */
export interface Context {
  env: Env;
  limits: typeof DEFAULT_LIMITS;
  /** Aborts when the user interrupts the run. */
  signal: AbortSignal;
}
