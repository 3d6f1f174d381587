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
import { type Aliases, withAliases } from "./ids.ts";

const FRESH_MS = 24 * 60 * 60_000;
/** A list in another format is discovered again. */
const FORMAT = 2;

const Model = v.object({
  id: v.string(),
  name: v.string(),
  contextWindow: v.number(),
  contextSizes: v.array(v.string()),
  efforts: v.array(v.picklist(EFFORTS)),
  thinking: v.boolean(),
  fast: v.boolean(),
  options: v.optional(
    v.array(v.object({ id: v.string(), name: v.string(), values: v.array(v.string()), default: v.string() })),
  ),
});
const Stored = v.object({
  format: v.literal(FORMAT),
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

  constructor(
    env: Env,
    { apiKey, authToken }: Credentials,
    private readonly aliases: Aliases = {},
  ) {
    const secret = apiKey ?? authToken;
    const account = secret ? hexDigest(secret).slice(0, 16) : "login";
    this.file = join(foldersOf(env).cache, `models-${account}.json`);
    this.#latest = latestModelsFile(env);
  }

  /** The backends offer different options, so the list of another is stale. */
  async read(backend: Backend): Promise<{ models: ModelInfo[]; fresh: boolean } | undefined> {
    const [stored, latest] = await Promise.all([load(this.file), load(this.#latest)]);
    if (!stored) return undefined;
    const shown = this.#forHosts(stored);
    const aliasesChanged = latest?.savedAt === stored.savedAt && JSON.stringify(latest) !== JSON.stringify(shown);
    if (!latest || aliasesChanged) await save(this.#latest, shown);
    const fresh = stored.backend === backend && Math.abs(Date.now() - stored.savedAt) < FRESH_MS;
    return { models: stored.models, fresh };
  }

  async write(models: ModelInfo[], backend: Backend): Promise<void> {
    const stored: Stored = { format: FORMAT, savedAt: Date.now(), backend, models };
    await Promise.all([save(this.file, stored), save(this.#latest, this.#forHosts(stored))]);
  }

  async clear(): Promise<void> {
    await Promise.allSettled([rm(this.file), rm(this.#latest)]);
  }

  #forHosts(stored: Stored): Stored {
    return { ...stored, models: withAliases(stored.models, this.aliases) };
  }
}

async function load(file: string): Promise<Stored | undefined> {
  const stored = parseObject((await readText(file).catch(() => undefined)) ?? "");
  return v.is(Stored, stored) ? stored : undefined;
}

function save(file: string, stored: Stored): Promise<void> {
  return writePrivate(file, JSON.stringify(stored)).catch(() => {});
}
