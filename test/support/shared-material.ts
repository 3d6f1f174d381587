import { existsSync } from "node:fs";
import { resolve } from "node:path";

/**
 * Published recordings of the real CLI, and captures of real hosts. They are other people's
 * material, so they stay outside the project, and the tests that need them are skipped without them.
 */
export const RECORDINGS = folder(process.env.CURSORX_RECORDINGS);
export const CAPTURES = folder(process.env.CURSORX_CAPTURES);

function folder(path: string | undefined): string | undefined {
  if (path && !existsSync(path)) throw new Error(`There is no folder ${path}`);
  return path ? resolve(path) : undefined;
}
