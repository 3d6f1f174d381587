/** Looks a chat up in Codex's own index, which alone knows what `--last` or a chat's name stands for. */
import { Database } from "bun:sqlite";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { parseEffort } from "../cursor/models/ids.ts";
import type { Chat } from "./memory.ts";

/** The provider that Codex files our chats under. */
export const PROVIDER = "cursorx";

const LATEST_THREAD = `SELECT id, cwd, model, reasoning_effort AS effort FROM threads
  WHERE model_provider = $provider AND model IS NOT NULL AND ($cwd IS NULL OR cwd = $cwd)
    AND iif($name IS NULL, NOT archived AND source IN ('cli', 'vscode', $source), $name IN (id, name))
  ORDER BY updated_at_ms DESC LIMIT 1`;

/** The thread with this id or name, or else the latest. */
export function findThread(
  codexHome: string,
  { name, cwd, interactiveOnly }: { name?: string; cwd?: string; interactiveOnly?: boolean },
): Chat | undefined {
  try {
    const files = readdirSync(codexHome).filter((file) => /^state_\d+\.sqlite$/.test(file));
    const newest = files.sort((a, b) => a.localeCompare(b, "en", { numeric: true })).at(-1);
    if (!newest) return undefined;
    using index = new Database(join(codexHome, newest), { readonly: true, strict: true });
    const values = {
      provider: PROVIDER,
      name: name ?? null,
      cwd: cwd ?? null,
      source: interactiveOnly ? "cli" : "exec",
    };
    const row = index.query<Omit<Chat, "effort"> & { effort: string }, typeof values>(LATEST_THREAD).get(values);
    return row ? { ...row, effort: parseEffort(row.effort) } : undefined;
  } catch {
    // The index is Codex's to change. Without it, a chat still keeps its model, through `ChatModels`.
    return undefined;
  }
}
