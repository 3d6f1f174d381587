/** Writes down the traffic with Cursor. The writes are synchronous, so a crash loses none of it. */
import {
  appendFileSync,
  chmodSync,
  closeSync,
  constants,
  mkdirSync,
  openSync,
  readSync,
  statSync,
  truncateSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { CursorxError } from "../core/errors.ts";
import { describeFileError, errorCodeOf } from "../core/files.ts";
import { VERSION } from "../core/version.ts";
import type { Child, ChildOptions, Spawner } from "./child.ts";
import { isObject, parseObject } from "./json.ts";
import { OUR_NOTE, type Row } from "./recording.ts";
import { redact } from "./secrets.ts";

/** By path. A process may make many drivers, and a later one must not erase what an earlier one recorded. */
const FILES = new Map<string, RecordingFile>();
let runs = 0;

/** Records every process in one file. */
export function recorded(spawn: Spawner, path: string): Spawner {
  const file = findFile(path);
  return (launch) => tapped(spawn, launch, (text) => file.append(text));
}

/** Begins that file ahead of its first process, and throws `usage` if it cannot be written. */
export function beginRecording(path: string): void {
  findFile(path).append("");
}

function findFile(path: string): RecordingFile {
  const file = FILES.get(resolve(path)) ?? new RecordingFile(path);
  FILES.set(resolve(path), file);
  return file;
}

/** Records each session in a file of its own, from when it has something to show: a prompt or a failure. */
export function recordedBySession(spawn: Spawner, folder: string): Spawner {
  const sessions = new WeakMap<object, { waiting: string; file?: RecordingFile }>();
  /** Print mode lists the models once for all its sessions, and each of their replays needs that list. */
  let listing = "";
  return (launch) => {
    if (launch.kind === "models") {
      let thisListing = "";
      return tapped(spawn, launch, (text) => {
        thisListing += text;
        listing = thisListing;
      });
    }
    if (!launch.session) return spawn(launch);
    const session = sessions.get(launch.session) ?? { waiting: listing };
    sessions.set(launch.session, session);
    return tapped(spawn, launch, (text, rows) => {
      session.waiting += text;
      if (!session.file && !rows.some(isWorthKeeping)) return;
      session.file ??= new RecordingFile(join(folder, newFileName()), { makeFolder: true });
      session.file.append(session.waiting);
      session.waiting = "";
    });
  };
}

function newFileName(): string {
  return `${new Date().toISOString().replaceAll(":", "-")}-${crypto.randomUUID().slice(0, 4)}.jsonl`;
}

function isWorthKeeping(row: Row): boolean {
  if ("sent" in row) return !isObject(row.sent) || row.sent.method === "session/prompt";
  return "exit" in row || ("received" in row && isObject(row.received) && "error" in row.received);
}

class RecordingFile {
  #begun = false;

  constructor(
    private readonly path: string,
    private readonly options: { makeFolder?: true } = {},
  ) {}

  append(text: string): void {
    try {
      if (!this.#begun) this.#begin();
      this.#begun = true;
      appendFileSync(this.path, text, { mode: 0o600 });
    } catch (cause) {
      throw new CursorxError("usage", `Cannot write the recording ${this.path}: ${describeFileError(cause)}.`, {
        cause,
      });
    }
  }

  #begin(): void {
    const { path } = this;
    if (this.options.makeFolder) mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats?.isFIFO()) holdPipeOpen(path);
    if (stats?.isFile()) {
      if (stats.size > 0 && !readHead(path).includes(`{"note":"${OUR_NOTE}`)) {
        throw new Error("it exists, and is not an earlier recording");
      }
      chmodSync(path, 0o600);
      truncateSync(path);
    }
    appendFileSync(path, `${JSON.stringify({ note: `${OUR_NOTE} ${VERSION}` })}\n`, { mode: 0o600 });
  }
}

/** Keeps the reader from taking the end of one write for the end of the recording. Without a reader, a write would hang. */
function holdPipeOpen(path: string): void {
  try {
    openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
  } catch (cause) {
    throw errorCodeOf(cause) === "ENXIO" ? new Error("it is a pipe that nothing reads", { cause }) : cause;
  }
}

/** Room for our note, after a byte-order mark. */
function readHead(path: string): string {
  const head = Buffer.alloc(32);
  const descriptor = openSync(path, "r");
  readSync(descriptor, head);
  closeSync(descriptor);
  return head.toString();
}

/** Starts a process, and gives `write` the rows of its traffic, with their text for the file, which holds no secret. */
async function tapped(
  spawn: Spawner,
  launch: ChildOptions,
  write: (text: string, rows: Row[]) => void,
): Promise<Child> {
  const run = ++runs;
  const hide = (_: string, value: unknown): unknown =>
    typeof value === "string" ? redact(value, launch.secrets) : value;
  const save = (rows: Row[]): void => write(rows.map((row) => `${JSON.stringify(row, hide)}\n`).join(""), rows);
  save([{ run, start: launch.kind }, ...(launch.input ? [{ run, sent: launch.input }] : [])]);

  const child = await spawn(launch);
  let stopped = false;
  async function* lines(): AsyncGenerator<string[]> {
    for await (const batch of child.lines) {
      save(batch.map((line) => ({ run, received: parseObject(line) ?? line })));
      yield batch;
    }
    // With its output at an end, the process has nothing left to do but exit.
    if (!stopped) void child.exited.then((exit) => save([{ run, exit }])).catch(() => {});
  }
  return {
    ...child,
    lines: lines(),
    write(line) {
      save([{ run, sent: parseObject(line) ?? line }]);
      child.write(line);
    },
    stop() {
      stopped = true;
      return child.stop();
    },
  };
}
