import { rm } from "node:fs/promises";
import { join } from "node:path";
import * as v from "valibot";
import { hexDigest } from "../../core/digest.ts";
import { readText, writePrivate } from "../../core/files.ts";
import { type Env, foldersOf } from "../../core/folders.ts";
import { EFFORTS, type ModelInfo } from "../../core/model.ts";
import type { Backend } from "../../core/settings.ts";
import { parseObject } from "../../wire/json.ts";
import type { Credentials } from "../session.ts";

const FRESH_MS = 24 * 60 * 60_000;

const Model = v.object({
  id: v.string(),
  name: v.string(),
  contextWindow: v.number(),
  contextSizes: v.array(v.string()),
  efforts: v.array(v.picklist(EFFORTS)),
  thinking: v.boolean(),
  fast: v.boolean(),
});
const Stored = v.object({
  savedAt: v.number(),
  backend: v.optional(v.string()),
  models: v.pipe(v.array(Model), v.nonEmpty()),
});
type Stored = v.InferOutput<typeof Stored>;

/** The file that hosts read at their start: `{ models }` from the latest discovery, whoever made it. */
export function latestModelsFile(env: Env): string {
  return join(foldersOf(env).cache, "models.json");
}

/** One account's models on disk. A file that is damaged or cannot be written only costs another discovery. */
export class ModelCache {
  /** Differs between accounts, and gives away nothing of their credentials. */
  readonly file: string;
  readonly #latest: string;

  constructor(env: Env, { apiKey, authToken }: Credentials) {
    const secret = apiKey ?? authToken;
    const account = secret ? hexDigest(secret).slice(0, 16) : "login";
    this.file = join(foldersOf(env).cache, `models-${account}.json`);
    this.#latest = latestModelsFile(env);
  }

  /** The backends offer different options, so the list of another is stale. */
  async read(backend: Backend): Promise<{ models: ModelInfo[]; fresh: boolean } | undefined> {
    const [stored, latest] = await Promise.all([load(this.file), load(this.#latest)]);
    if (!stored) return undefined;
    if (!latest) await save(this.#latest, stored);
    const fresh = stored.backend === backend && Math.abs(Date.now() - stored.savedAt) < FRESH_MS;
    return { models: stored.models, fresh };
  }

  async write(models: ModelInfo[], backend: Backend): Promise<void> {
    const stored = { savedAt: Date.now(), backend, models };
    await Promise.all([save(this.file, stored), save(this.#latest, stored)]);
  }

  async clear(): Promise<void> {
    await Promise.allSettled([rm(this.file), rm(this.#latest)]);
  }
}

async function load(file: string): Promise<Stored | undefined> {
  const stored = parseObject((await readText(file).catch(() => undefined)) ?? "");
  return v.is(Stored, stored) ? stored : undefined;
}

function save(file: string, stored: Stored): Promise<void> {
  return writePrivate(file, JSON.stringify(stored)).catch(() => {});
}
