import type { Env } from "../core/folders.ts";

/** One sentence for each leftover of open-cursor in OpenCode's configuration. Not built yet. */
export async function openCursorLeftovers(_env: Env): Promise<string[]> {
  return [];
}
