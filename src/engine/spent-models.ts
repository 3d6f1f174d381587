import { statSync } from "node:fs";
import { join } from "node:path";
import { hexDigest } from "../core/digest.ts";
import { writePrivate } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import type { ModelRequest } from "../core/model.ts";
import { effectiveCredentials } from "../cursor/credentials.ts";
import type { Launch } from "./launch.ts";

const SPENT_MS = 60 * 60_000;

/**
 * Knows which models the plan has refused in the last hour, so that no turn spends a prompt to find that out again.
 * All of the user's processes share it, as an empty file in the cache for each account and model.
 */
export class SpentModels {
  /** What this process has noted, which holds even where the cache cannot be written. */
  readonly #noted = new Map<string, number>();

  constructor(
    private readonly env: Env,
    private readonly fallbacks: readonly string[],
  ) {}

  /** The first of the launch's own model and the fallback models that is not spent, if there is one. */
  firstUnspent(launch: Launch): ModelRequest | undefined {
    if (this.fallbacks.length === 0) return undefined;
    const candidates = [launch.model, ...this.fallbacks.map((id) => ({ id }))];
    return candidates.find((model) => Math.abs(Date.now() - this.#spentAt(this.#path(launch, model))) > SPENT_MS);
  }

  async note(launch: Launch, model: ModelRequest): Promise<void> {
    if (this.fallbacks.length === 0) return;
    const path = this.#path(launch, model);
    this.#noted.set(path, Date.now());
    // A cache never fails a turn.
    await writePrivate(path, "").catch(() => {});
  }

  #spentAt(path: string): number {
    const noted = this.#noted.get(path) ?? 0;
    try {
      return Math.max(noted, statSync(path).mtimeMs);
    } catch {
      // No process has noted it.
      return noted;
    }
  }

  #path({ credentials }: Launch, { id }: ModelRequest): string {
    const { apiKey, authToken } = effectiveCredentials(this.env, credentials);
    return join(foldersOf(this.env).cache, "spent-models", hexDigest(JSON.stringify([apiKey, authToken, id])));
  }
}
