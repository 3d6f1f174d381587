import { join } from "node:path";
import { type Env, foldersOf } from "../../core/folders.ts";

/** The file that hosts read at their start: `{ models }` from the latest discovery, whoever made it. */
export function latestModelsFile(env: Env): string {
  return join(foldersOf(env).cache, "models.json");
}
