import { CursorxError } from "../../core/errors.ts";
import type { Env } from "../../core/folders.ts";
import type { ModelInfo } from "../../core/model.ts";
import type { Backend } from "../../core/settings.ts";
import { effectiveCredentials } from "../credentials.ts";
import type { ModelList, ModelsOptions } from "../session.ts";
import { abortable } from "../waiting.ts";
import { ModelCache } from "./cache.ts";
import { FALLBACK_MODELS } from "./fallback.ts";
import { type Aliases, withAliases } from "./ids.ts";

/** Answers from the cache, the account or the fallback, with one discovery at a time for each account. */
export class ModelCatalog {
  /** By the account's cache file. */
  readonly #running = new Map<string, Promise<ModelInfo[]>>();

  constructor(
    private readonly cli: { env: Env; aliases: Aliases },
    private readonly backend: Backend,
    private readonly discover: (options: ModelsOptions) => Promise<ModelInfo[]>,
  ) {}

  async list(options: ModelsOptions = {}): Promise<ModelList> {
    const { env, aliases } = this.cli;
    const cache = new ModelCache(env, effectiveCredentials(env, options.credentials), aliases);
    const list = await this.#find(cache, options);
    return { ...list, models: withAliases(list.models, aliases) };
  }

  async #find(cache: ModelCache, options: ModelsOptions): Promise<ModelList> {
    const cached = await cache.read(this.backend);
    const known: ModelList = cached
      ? { models: cached.models, source: "cache" }
      : { models: FALLBACK_MODELS, source: "fallback" };
    if (options.discover === "never" || (cached?.fresh && options.discover !== "always")) return known;

    try {
      return { models: await this.#joinOrRefresh(cache, options), source: "account" };
    } catch (thrown) {
      return { ...known, error: CursorxError.from(thrown) };
    }
  }

  async #joinOrRefresh(cache: ModelCache, options: ModelsOptions): Promise<ModelInfo[]> {
    while (this.#running.has(cache.file)) {
      try {
        return await abortable(this.#running.get(cache.file)!, options.signal);
      } catch (thrown) {
        // Another caller's abort is not ours.
        if (options.signal?.aborted || CursorxError.from(thrown).code !== "cancelled") throw thrown;
      }
    }
    const discovery = this.#refresh(cache, options).finally(() => this.#running.delete(cache.file));
    this.#running.set(cache.file, discovery);
    return discovery;
  }

  async #refresh(cache: ModelCache, options: ModelsOptions): Promise<ModelInfo[]> {
    const models = await this.discover(options);
    await cache.write(models, this.backend);
    return models;
  }
}
