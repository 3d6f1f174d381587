/**
 * A program saves a choice in `/model` as the user's default, and would then send a Cursor id to its own vendor. So a
 * guard watches that file, puts back what the choice replaced, and has cursorx remember the choice instead.
 */
import type { Stats } from "node:fs";
import { readdir, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { MAX_CONFIG_BYTES } from "../core/config-file.ts";
import { errorCodeOf, readRegularFile, readText, replaceFile, writePrivate } from "../core/files.ts";
import { isRunning, readOwnStart, readProcessStart } from "../core/pid.ts";
import { pause } from "../core/time-limit.ts";
import { type JsonObject, parseObject } from "../wire/json.ts";
import { ownCommand } from "../wire/own-command.ts";
import { descendsFrom } from "../wire/process-tree.ts";
import { spawn } from "../wire/runtime.ts";
import type { ConfigFormat } from "./config-formats.ts";
import { type ModelChoices, ProgramMemory } from "./memory.ts";
import { ModelMenu } from "./model-menu.ts";

/** Polling also follows a file that is a link, is replaced, or has yet to be made. */
const POLL_MS = 100;
/** A watcher may hear of a save this long after the file shows it. */
const WATCH_DELAY_MS = 200;
const RECORD_NAME = /^(\w+)\.(\d+)\.guard$/;
/** Waits for descriptor 3 to end with cursorx. A record that is still there means that cursorx was killed. */
const TAKE_OVER = `read -r _ <&3; [ -e "$0" ] && exec "$@" "$0" >/dev/null 2>&1`;

export interface SavedDefaults {
  format: ConfigFormat;
  /** The top-level keys that a choice writes. */
  keys: readonly string[];
  /** Takes this run's choices out of a change. What the user did by hand or in the plain program is `kept`. */
  separate(change: DefaultsChange): Separated;
  /** Watches who writes the file, for a program whose saved values do not show whether this run made them. */
  watchSaves?(file: string): SaveWatcher;
}

export interface SaveWatcher extends Disposable {
  /** The process that saved the file at about `writtenAt`, in the program's way. A save before `since` is dealt with. */
  findWriter(writtenAt: number, since: number): number | undefined;
}

export interface DefaultsChange {
  before: JsonObject;
  now: JsonObject;
  menu: ModelMenu;
  /** This run's program is known to have written the change. */
  savedByProgram: boolean;
  /** When the last change was read, or else when the run began. */
  since: number;
}

export interface Separated {
  kept: JsonObject;
  choices: ModelChoices;
}

/** All that another process needs in order to take a guard over. */
interface GuardRecord extends Pick<DefaultsChange, "since">, Pick<ModelMenu, "families" | "aliases"> {
  file: string;
  /** When the cursorx whose id is in the record's name started. */
  ownerStart: string | undefined;
  /** The program's process, once it runs. */
  program?: { pid: number; start: string | undefined };
  /** The user's own values, once the file could be read. */
  own?: JsonObject;
  memory: Pick<ProgramMemory, "path" | "setting">;
}

export class DefaultsGuard implements AsyncDisposable {
  /** The file as the user last had it. `text` is `undefined` if there was none. It may hold keys, so it is not recorded. */
  #clean: { text: string | undefined; config: JsonObject } | undefined;
  #saves: SaveWatcher | undefined;
  #stamp: string | undefined;
  #watching: Promise<void> | undefined;
  readonly #stop = new AbortController();

  private constructor(
    private readonly defaults: SavedDefaults,
    private readonly recordPath: string,
    private readonly record: GuardRecord,
    private readonly memory = new ProgramMemory(record.memory.path, record.memory.setting),
  ) {
    try {
      this.#saves = defaults.watchSaves?.(record.file);
    } catch {
      // The system may have no watcher left, and most choices are told by their ids alone.
    }
  }

  /** Guards `file` until it is disposed of. On POSIX, `cursorx put-back` takes over if this process is killed. */
  static async start(
    program: string,
    defaults: SavedDefaults,
    file: string,
    { families, aliases }: ModelMenu,
    memory: ProgramMemory,
  ): Promise<DefaultsGuard> {
    const recordPath = join(dirname(memory.path), `${program}.${process.pid}.guard`);
    const { path, setting } = memory;
    const record = {
      file,
      families,
      aliases,
      memory: { path, setting },
      ownerStart: readOwnStart(),
      since: Date.now(),
    };
    const guard = new DefaultsGuard(defaults, recordPath, record, memory);
    await guard.#check();
    if (process.platform !== "win32") {
      const argv = ["/bin/sh", "-c", TAKE_OVER, recordPath, ...ownCommand(), "put-back"];
      const heir = await spawn({ argv, cwd: "/", env: {}, lifeline: true });
      heir.stdout.cancel();
      heir.stderr.cancel();
      heir.unref();
    }
    return guard;
  }

  /** Finishes a killed run's guard. With `outlast`, it goes on for as long as that run's program does. */
  static async takeOver(recordPath: string, defaults: SavedDefaults, { outlast = false } = {}): Promise<void> {
    const record = await readRecord(recordPath);
    if (!record) return;
    await using guard = new DefaultsGuard(defaults, recordPath, record);
    const { program } = record;
    if (outlast && program) await guard.#watch(() => isRunning(program.pid, program.start));
  }

  /** Begins to watch, now that the program runs. */
  follow(pid: number): void {
    this.record.program = { pid, start: readProcessStart(pid) };
    this.#watching = this.#saveRecord().then(() => this.#watch(() => !this.#stop.signal.aborted));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stop.abort();
    await this.#watching;
    await this.#check();
    this.#saves?.[Symbol.dispose]();
    await rm(this.recordPath, { force: true }).catch(() => {});
  }

  async #watch(goesOn: () => boolean): Promise<void> {
    while (goesOn()) {
      await this.#check();
      await pause(POLL_MS, this.#stop.signal);
    }
  }

  async #check(): Promise<void> {
    const stats = await stat(this.record.file).catch(() => undefined);
    const stamp = [stats?.ino, stats?.size, stats?.ctimeMs].join();
    if (stamp === this.#stamp) return;
    this.#stamp = stamp;
    // A file that is half written or not valid is dealt with at its next change.
    await this.#putBack(stats).catch(() => {});
  }

  async #putBack(stats: Stats | undefined): Promise<void> {
    const { format, keys } = this.defaults;
    const { file, own: before, families, aliases, since } = this.record;
    let readAt = Date.now();
    const text = await readIfThere(file);
    // A byte-order mark is no part of either format.
    const [, mark = "", body = ""] = /^(\uFEFF?)(.*)$/s.exec(text ?? "")!;
    const config = format.parse(body);
    const now = Object.fromEntries(keys.map((key) => [key, config[key]]));
    if (before && Bun.deepEquals(before, now)) {
      this.#clean = { text, config };
      return;
    }

    const { kept, choices } = before
      ? this.defaults.separate({
          before,
          now,
          since,
          menu: new ModelMenu(families, aliases),
          savedByProgram: await this.#wasSavedByProgram(stats),
        })
      : { kept: now, choices: {} };
    const chosen = keys.filter((key) => !Bun.deepEquals(kept[key], now[key]));
    if (chosen.length > 0) {
      readAt = Date.now();
      // A write that came meanwhile must not be lost. The next check sees both.
      if ((await readIfThere(file)) !== text) return;
      // The program writes its file in a layout of its own, so the old text is best if nothing else has changed.
      const restored = Bun.deepEquals({ ...config, ...kept }, this.#clean?.config)
        ? this.#clean?.text
        : mark + chosen.reduce((edited, key) => format.set(edited, key, kept[key]), body);
      await (restored === undefined ? rm(file) : replaceFile(file, restored, (stats?.mode ?? 0o600) & 0o777));
      await this.memory.rememberChoices(choices);
    } else this.#clean = { text, config };
    Object.assign(this.record, { own: kept, since: readAt });
    await this.#saveRecord();
  }

  async #wasSavedByProgram(stats: Stats | undefined): Promise<boolean> {
    const { program, since } = this.record;
    if (!this.#saves || !stats || !program) return false;
    await sleep(WATCH_DELAY_MS);
    const writer = this.#saves.findWriter(stats.mtimeMs, since);
    // A version manager's shim runs the program as its child.
    return writer !== undefined && (await descendsFrom(writer, program.pid));
  }

  /** Without a record the guard still works, only not after a kill. */
  #saveRecord(): Promise<void> {
    return writePrivate(this.recordPath, JSON.stringify(this.record)).catch(() => {});
  }
}

/** Finishes the guards of a program's earlier runs that nothing took over, as after a power cut. */
export async function finishLeftGuards(name: string, defaults: SavedDefaults, folder: string): Promise<void> {
  for (const entry of await readdir(folder).catch(() => [])) {
    const { program, pid } = parseRecordName(entry);
    if (program !== name) continue;
    const path = join(folder, entry);
    if (!isRunning(pid, (await readRecord(path))?.ownerStart)) await DefaultsGuard.takeOver(path, defaults);
  }
}

/** The program that a record is for, and the cursorx that wrote it. */
export function parseRecordName(name: string): { program?: string; pid: number } {
  const [, program, pid] = RECORD_NAME.exec(name) ?? [];
  return { program, pid: Number(pid) };
}

async function readRecord(path: string): Promise<GuardRecord | undefined> {
  return parseObject((await readText(path)) ?? "") as GuardRecord | undefined;
}

async function readIfThere(file: string): Promise<string | undefined> {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(
      await readRegularFile(file, MAX_CONFIG_BYTES),
    );
  } catch (error) {
    if (errorCodeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}
