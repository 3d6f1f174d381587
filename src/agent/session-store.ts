import { existsSync } from "node:fs";
import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { unescape } from "node:querystring";
import { setTimeout as sleep } from "node:timers/promises";
import * as v from "valibot";
import { textOf } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readText, writePrivate } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { suggest } from "../core/suggest.ts";
import { tryLock } from "./file-lock.ts";
import { SavedSession, STORAGE_VERSION } from "./saved-session.ts";

export interface SessionSummary {
  name: string;
  cwd: string;
  updatedAt: string;
  model: string;
  turns: number;
  /** The start of its first prompt. */
  title: string;
}

const LOCK_POLL_MS = 50;
const TITLE_LENGTH = 80;
/** Leaves room, within the usual 255, for the suffix of a draft. */
const MAX_STEM_BYTES = 200;

/** The saved sessions: one file each, so that damage to one cannot reach the others. */
export class SessionStore {
  readonly #folder: string;

  constructor(env: Env) {
    this.#folder = join(foldersOf(env).state, "sessions");
  }

  /** `undefined` when there is none by this name. Throws when its file cannot be used. */
  async load(name: string): Promise<SavedSession | undefined> {
    const path = this.#path(name, "json");
    try {
      const text = await readText(path);
      return text === undefined ? undefined : parse(text);
    } catch (cause) {
      throw new CursorxError("failed", `Cannot read the session in ${path}: ${messageOf(cause)}.`, {
        hint: existsSync(path)
          ? `To remove it, run \`cursorx sessions rm ${asArgument(name)}\`.`
          : `Check that ${this.#folder} is a folder of your own.`,
        cause,
      });
    }
  }

  /** Call it only while holding the session's lock. */
  async save(name: string, session: SavedSession): Promise<void> {
    try {
      await writePrivate(this.#path(name, "json"), `${JSON.stringify(session)}\n`);
    } catch (cause) {
      throw new CursorxError("failed", `Cannot save the session ${name}: ${messageOf(cause)}.`, { cause });
    }
  }

  /** Waits until no other command is using the session, calling `onWait` if it has to. */
  async lock(name: string, signal?: AbortSignal, onWait?: () => void): Promise<Disposable> {
    for (let attempt = 0; ; attempt++) {
      const lock = await tryLock(this.#path(name, "lock"));
      if (lock) return lock;
      if (attempt === 0) onWait?.();
      await sleep(LOCK_POLL_MS, undefined, { signal });
    }
  }

  /** Deletes the session, with any draft that a kill left. Resolves to what it held, unless it was damaged. */
  async remove(name: string): Promise<SavedSession | undefined> {
    await this.assertExists(name);
    const lock = await tryLock(this.#path(name, "lock"));
    if (!lock) {
      throw new CursorxError("busy", `The session ${name} is in the middle of a turn.`, {
        hint: "Try again when that has ended.",
      });
    }
    using _held = lock;
    // A damaged file is the likeliest reason for a removal.
    const session = await this.load(name).catch(() => undefined);
    const files = (await this.#files()).filter((file) => file.startsWith(`${stemOf(name)}.json`));
    await Promise.all(files.map((file) => rm(join(this.#folder, file), { force: true })));
    await this.#removeLock(name);
    return session;
  }

  /** Clears up after a session that was opened and never saved. */
  async tidy(name: string): Promise<void> {
    if (!existsSync(this.#path(name, "lock"))) return;
    using lock = await tryLock(this.#path(name, "lock"));
    if (lock && !existsSync(this.#path(name, "json"))) await this.#removeLock(name);
  }

  /** Newest first. */
  async names(): Promise<string[]> {
    const files = (await this.#files()).filter((file) => file.endsWith(".json"));
    const dated = await Promise.all(
      files.map(async (file) => ({
        name: unescape(file.slice(0, -".json".length)),
        // Another command may remove it meanwhile.
        time: (await stat(join(this.#folder, file)).catch(() => undefined))?.mtimeMs ?? 0,
      })),
    );
    return dated.sort((a, b) => b.time - a.time).map(({ name }) => name);
  }

  async assertExists(name: string): Promise<void> {
    const names = await this.names();
    if (names.includes(name)) return;
    const [closest] = suggest(name, names);
    throw new CursorxError("usage", `There is no session ${JSON.stringify(name)}.`, {
      hint: closest ? `Did you mean ${closest}?` : "`cursorx sessions` lists them.",
    });
  }

  /** Newest first. One that cannot be read goes to `onDamage`, and the rest follow. */
  async *summaries(onDamage: (error: CursorxError) => void): AsyncGenerator<SessionSummary> {
    for (const name of await this.names()) {
      const session = await this.load(name).catch((error: unknown) => void onDamage(CursorxError.from(error)));
      if (!session) continue;
      const { cwd, updatedAt, model, turns } = session;
      const opening = textOf(turns[0]?.prompt.slice(0, 1) ?? []).replace(/\s+/g, " ");
      yield { name, cwd, updatedAt, model, turns: turns.length, title: Bun.sliceAnsi(opening, 0, TITLE_LENGTH, "…") };
    }
  }

  async #removeLock(name: string): Promise<void> {
    // Windows cannot delete a file that is open, and an empty one does no harm.
    await rm(this.#path(name, "lock")).catch(() => {});
  }

  #files(): Promise<string[]> {
    return readdir(this.#folder).catch((error: NodeJS.ErrnoException) => {
      if (error.code === "ENOENT") return [];
      throw error;
    });
  }

  #path(name: string, extension: "json" | "lock"): string {
    return join(this.#folder, `${stemOf(name)}.${extension}`);
  }
}

/** A name for a session that was given none. */
export function newSessionName(): string {
  return crypto.randomUUID().slice(0, 8);
}

/** The name as it is typed in a shell. */
export function asArgument(name: string): string {
  return /^[\w./-]+$/.test(name) ? name : `'${name.replaceAll("'", String.raw`'\''`)}'`;
}

/** Percent-encodes all that could leave the folder, or make two names one on a file system that ignores case. */
function stemOf(name: string): string {
  const stem = name.replace(/[^\p{Ll}\p{Lo}\p{N}_-]/gu, (unsafe) => Buffer.from(unsafe).toHex().replace(/../g, "%$&"));
  if (Buffer.byteLength(stem) > MAX_STEM_BYTES) throw new CursorxError("usage", "That session name is too long.");
  if (/^\s*$|\p{Cc}/u.test(name)) throw new CursorxError("usage", "A session's name must be one line of text.");
  return stem;
}

function parse(text: string): SavedSession {
  const stored: unknown = JSON.parse(text);
  if (v.is(v.object({ version: v.pipe(v.number(), v.gtValue(STORAGE_VERSION)) }), stored)) {
    throw new Error(`it is in format ${stored.version}, which needs a newer cursorx`);
  }
  const result = v.safeParse(SavedSession, stored, { abortEarly: true });
  if (!result.success) throw new Error(`${v.getDotPath(result.issues[0]) ?? "its content"} is missing or wrong`);
  return result.output;
}
