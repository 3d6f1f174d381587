import { existsSync } from "node:fs";
import { open, readdir } from "node:fs/promises";
import { join, parse } from "node:path";
import { unescape } from "node:querystring";
import { setTimeout as sleep } from "node:timers/promises";
import * as v from "valibot";
import { textOf } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { errorCodeOf, readText, writePrivate } from "../core/files.ts";
import { type Env, foldersOf, realDirectory } from "../core/folders.ts";
import { quoteForShell } from "../core/printable.ts";
import { suggest } from "../core/suggest.ts";
import { tryLock } from "../wire/file-lock.ts";
import { UndoHistory } from "../workspace/history.ts";
import { inWorktree } from "../workspace/worktree.ts";
import { parseSession, SavedSession } from "./saved-session.ts";

export interface SessionSummary {
  name: string;
  cwd: string;
  updatedAt: string;
  model: string;
  turns: number;
  /** The start of its first prompt. */
  title: string;
  /** The top folder of its worktree, if it has one. */
  worktree?: string;
}

export type OnDamage = (error: CursorxError) => void;

/** The fields that a session's file begins with, which are enough to sort and filter sessions. */
const Stamp = v.pick(SavedSession, ["cwd", "updatedAt"]);
const STAMP_BYTES = 1024;
const LOCK_POLL_MS = 50;
const TITLE_LENGTH = 80;
/** Leaves room, within the usual 255, for the suffix of a draft. */
const MAX_STEM_BYTES = 200;

/** The saved sessions: one file each, so that damage to one cannot reach the others. */
export class SessionStore {
  readonly folder: string;

  constructor(readonly env: Env) {
    this.folder = join(foldersOf(env).state, "sessions");
  }

  /** Gives `undefined` if no session has this name. Throws if its file cannot be used. */
  async load(name: string): Promise<SavedSession | undefined> {
    const path = this.path(name, "json");
    try {
      const text = await readText(path);
      return text === undefined ? undefined : parseSession(text);
    } catch (cause) {
      throw new CursorxError("failed", `Cannot read the session in ${path}: ${messageOf(cause)}.`, {
        hint: existsSync(path)
          ? `To remove it, run \`cursorx sessions rm ${quoteForShell(name)}\`.`
          : `Check that ${this.folder} is a folder of your own.`,
        cause,
      });
    }
  }

  /** The caller must hold the session's lock. */
  async save(name: string, session: SavedSession): Promise<void> {
    try {
      await writePrivate(this.path(name, "json"), `${JSON.stringify(session)}\n`);
    } catch (cause) {
      throw new CursorxError("failed", `Cannot save the session ${name}: ${messageOf(cause)}.`, { cause });
    }
  }

  /** Waits until no other command is using the session, calling `onWait` if it has to. */
  async lock(name: string, signal?: AbortSignal, onWait?: () => void): Promise<Disposable> {
    for (let attempt = 0; ; attempt++) {
      const lock = await this.tryLock(name);
      if (lock) return lock;
      if (attempt === 0) onWait?.();
      await sleep(LOCK_POLL_MS, undefined, { signal });
    }
  }

  /** Takes the session's lock without waiting. Throws `busy` during a turn. */
  async lockAtOnce(name: string): Promise<Disposable> {
    const lock = await this.tryLock(name);
    if (lock) return lock;
    throw new CursorxError("busy", `The session ${name} is in the middle of a turn.`, {
      hint: "Try again when that has ended.",
    });
  }

  /** Marks the session as open, between its turns too, so that `prune` spares it. */
  hold(name: string): Promise<Disposable | undefined> {
    // A lock that cannot be had is reported by the first turn.
    return this.tryLock(name, "reader").catch(() => undefined);
  }

  /** The history of the session's changes to files, which is deleted with the session. */
  history(name: string, cwd: string, worktree?: SavedSession["worktree"]): UndoHistory {
    const folder = realDirectory(cwd) ?? cwd;
    const session = { name, undoFile: this.path(name, "undo") };
    return new UndoHistory({
      env: this.env,
      workspace: worktree ? inWorktree(worktree, folder) : folder,
      session,
      worktree,
    });
  }

  /** The folder for the files of the session's tasks, which is deleted with the session. */
  taskFolder(name: string): string {
    return this.path(name, "task");
  }

  has(name: string): boolean {
    return existsSync(this.path(name, "json"));
  }

  /** Lists the names that have such a file, in no order. A file that cursorx would not have named so is left out. */
  async names(extension: "json" | "lock" = "json"): Promise<string[]> {
    const files = (await this.listFiles()).map((file) => parse(file));
    const stems = files.flatMap(({ name, ext }) => (ext === `.${extension}` ? name : []));
    return stems.filter((stem) => encoded(unescape(stem)) === stem).map((stem) => unescape(stem));
  }

  async assertExists(name: string): Promise<void> {
    if (this.has(name)) return;
    const [closest] = suggest(name, await this.names());
    throw new CursorxError("usage", `There is no session ${JSON.stringify(name)}.`, {
      hint: closest ? `Did you mean ${closest}?` : "`cursorx sessions` lists them.",
    });
  }

  /** Yields the sessions, or one workspace's, newest first. A file that cannot be read goes to `onDamage`. */
  async *loadAll(onDamage: OnDamage, workspace?: string): AsyncGenerator<[name: string, session: SavedSession]> {
    for (const { name, cwd } of await this.stamps(onDamage)) {
      if (workspace !== undefined && realDirectory(cwd) !== workspace) continue;
      const session = await this.loadOrReport(name, onDamage);
      if (session) yield [name, session];
    }
  }

  async *summaries(onDamage: OnDamage, workspace?: string): AsyncGenerator<SessionSummary> {
    for await (const [name, session] of this.loadAll(onDamage, workspace)) yield summarize(name, session);
  }

  /** The name of the workspace's last session. */
  async last(workspace: string, onDamage: OnDamage): Promise<string | undefined> {
    for await (const [name] of this.loadAll(onDamage, workspace)) return name;
    return undefined;
  }

  /** Lists the sessions' folders and dates, newest first. It reads only the start of each file, and no transcript. */
  async stamps(onDamage: OnDamage): Promise<{ name: string; cwd: string; updatedAt: string }[]> {
    const stamps = [];
    for (const name of await this.names()) {
      const stamp = (await this.#readStamp(name).catch(() => undefined)) ?? (await this.loadOrReport(name, onDamage));
      if (stamp) stamps.push({ name, cwd: stamp.cwd, updatedAt: stamp.updatedAt });
    }
    return stamps.sort((a, b) => Date.parse(b.updatedAt) - Date.parse(a.updatedAt));
  }

  async #readStamp(name: string): Promise<v.InferOutput<typeof Stamp>> {
    await using file = await open(this.path(name, "json"));
    const start = (await file.read(Buffer.alloc(STAMP_BYTES), 0, STAMP_BYTES, 0)).buffer.toString();
    return v.parse(Stamp, JSON.parse(`${start.slice(0, start.indexOf(',"model":'))}}`));
  }

  tryLock(name: string, kind?: Parameters<typeof tryLock>[1]): Promise<Disposable | undefined> {
    return tryLock(this.path(name, "lock"), kind);
  }

  loadOrReport(name: string, onDamage: OnDamage): Promise<SavedSession | undefined> {
    return this.load(name).catch((error: unknown) => void onDamage(CursorxError.from(error)));
  }

  listFiles(): Promise<string[]> {
    return readdir(this.folder).catch((error: unknown) => {
      if (errorCodeOf(error) === "ENOENT") return [];
      throw error;
    });
  }

  path(name: string, extension: "json" | "lock" | "undo" | "task"): string {
    return join(this.folder, `${toStem(name)}.${extension}`);
  }
}

export function summarize(name: string, { cwd, updatedAt, model, turns, worktree }: SavedSession): SessionSummary {
  const title = formatTitle(textOf(turns[0]?.prompt.slice(0, 1) ?? []));
  return { name, cwd, updatedAt, model, turns: turns.length, title, ...(worktree && { worktree: worktree.path }) };
}

/** A name for a session that was given none. */
export function newSessionName(): string {
  return crypto.randomUUID().slice(0, 8);
}

/** The start of a prompt, on one line. */
export function formatTitle(prompt: string): string {
  const opening = prompt.replace(/\s+/g, " ");
  return opening.length > TITLE_LENGTH ? `${opening.slice(0, TITLE_LENGTH - 1).replace(/\p{Cs}$/u, "")}…` : opening;
}

/** Percent-encodes all that could leave the folder, or make two names one on a file system that ignores case. */
function encoded(name: string): string {
  return name.replace(/[^\p{Ll}\p{Lo}\p{N}_-]/gu, (unsafe) =>
    Buffer.from(unsafe).toString("hex").replace(/../g, "%$&"),
  );
}

/** The name of a session's files, without their extension. Throws for a name that a session cannot have. */
export function toStem(name: string): string {
  const stem = encoded(name);
  if (Buffer.byteLength(stem) > MAX_STEM_BYTES) throw new CursorxError("usage", "That session name is too long.");
  if (/^\s*$|\p{Cc}/u.test(name)) throw new CursorxError("usage", "A session's name must be one line of text.");
  return stem;
}
