import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { hexDigest } from "../core/digest.ts";
import { CursorxError } from "../core/errors.ts";
import { writePrivate } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import type { ModelRequest } from "../core/model.ts";
import { effectiveCredentials } from "../cursor/credentials.ts";
import type { Session } from "../cursor/session.ts";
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

  /** The first fallback model that is not spent, if the launch's own model is. */
  chooseFallback(launch: Launch): ModelRequest | undefined {
    if (this.fallbacks.length === 0 || !this.#isSpent(launch, launch.model)) return undefined;
    return this.fallbacks.map((id) => ({ id })).find((model) => !this.#isSpent(launch, model));
  }

  async note(launch: Launch, model: ModelRequest): Promise<void> {
    if (this.fallbacks.length === 0) return;
    const path = this.#path(launch, model);
    this.#noted.set(path, Date.now());
    // A cache never fails a turn.
    await writePrivate(path, "").catch(() => {});
  }

  /** A file's date may come from another machine's clock, so it never overrules what this process has noted. */
  #isSpent(launch: Launch, model: ModelRequest): boolean {
    const path = this.#path(launch, model);
    const times = [this.#noted.get(path) ?? 0, existsSync(path) ? statSync(path).mtimeMs : 0];
    return times.some((time) => Math.abs(Date.now() - time) <= SPENT_MS);
  }

  #path({ credentials }: Launch, { id }: ModelRequest): string {
    const { apiKey, authToken } = effectiveCredentials(this.env, credentials);
    return join(foldersOf(this.env).cache, "spent-models", hexDigest(JSON.stringify([apiKey, authToken, id])));
  }
}

/** Rejects a fallback model that the account lacks at the start, and not hours later when it is needed. */
export async function checkFallback(live: Session, id: string): Promise<void> {
  await live.checkModel({ id }).catch((thrown: unknown) => {
    const { code, message, hint } = CursorxError.from(thrown);
    if (code !== "model_unavailable") throw thrown;
    throw new CursorxError(code, `The setting fallbackModels names a model that cannot be used. ${message}`, { hint });
  });
}
