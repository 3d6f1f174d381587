import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import type { Backend } from "../core/settings.ts";
import type { Cursor } from "./session.ts";

export interface CursorOptions {
  /** Locates the CLI and our folders, and is what the CLI inherits. */
  env: Env;
  backend?: Backend;
  /** A file to write the wire traffic to. */
  record?: string;
  /** A recording to play in place of the CLI. */
  replay?: string;
}

/** Starts nothing by itself. */
export function createCursor(_options: CursorOptions): Cursor {
  throw new CursorxError("failed", "The Cursor driver is not built yet.");
}
