/** A workspace, and a Cursor that works in it without a process. */
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import type { FileDiff, ToolCall } from "../../src/core/events.ts";
import { type HistoryOptions, type Recording, type TurnCount, UndoHistory } from "../../src/workspace/history.ts";
import { describeUndo } from "../../src/workspace/report.ts";
import type { UndoOptions } from "../../src/workspace/rewinder.ts";
import { Snapshot } from "../../src/workspace/snapshot.ts";
import { sandbox } from "../support/sandbox.ts";

type Content = string | Buffer;

/** Every path below a folder but `.git`, with its mode and its bytes or target. */
export function treeOf(folder: string): Record<string, string> {
  const walk = (prefix: string): [string, string][] =>
    fs.readdirSync(join(folder, prefix)).flatMap((name): [string, string][] => {
      const [path, absolute] = [prefix + name, join(folder, prefix, name)];
      const stats = fs.lstatSync(absolute);
      const mode = (stats.mode & 0o777).toString(8);
      if (name === ".git") return [];
      if (stats.isDirectory()) return [[`${path}/`, mode], ...walk(`${path}/`)];
      const content = stats.isFile()
        ? `${mode} ${fs.readFileSync(absolute, "latin1")}`
        : `-> ${fs.readlinkSync(absolute)}`;
      return [[path, content]];
    });
  return Object.fromEntries(walk(""));
}

export function runGit(cwd: string, env: Record<string, string>, args: string[], input?: Content): string {
  const author = ["-c", "user.name=test", "-c", "user.email=test@localhost"];
  return execFileSync("git", [...author, ...args], { cwd, env, input, stdio: "pipe" }).toString();
}

export class Project implements Disposable {
  readonly box = sandbox();
  readonly stores = join(this.box.home, ".local/state/cursorx/snapshots");
  workspace = this.box.workspace;

  constructor(files: Record<string, Content> = {}) {
    for (const [path, content] of Object.entries(files)) this.save(path, content);
  }

  at(path: string): string {
    return join(this.workspace, path);
  }

  save(path: string, content: Content): void {
    fs.mkdirSync(dirname(this.at(path)), { recursive: true });
    fs.writeFileSync(this.at(path), content);
  }

  read(path: string): string {
    return fs.readFileSync(this.at(path), "latin1");
  }

  get tree(): Record<string, string> {
    return treeOf(this.workspace);
  }

  git(...args: string[]): string {
    return runGit(this.workspace, this.box.env, args);
  }

  /** The files are backdated, since git's index is not trusted for one as new as itself. */
  commit(folder = "."): void {
    execFileSync("sh", ["-c", "find . -name .git -prune -o -type f -exec touch -t 202001010000 {} +"], {
      cwd: this.at(folder),
    });
    for (const args of [["init"], ["add", "--all"], ["commit", "--quiet", "--message=Start"]])
      this.git("-C", folder, ...args);
  }

  session(name = "s", options: Partial<HistoryOptions> = {}): Session {
    const session = { name, undoFile: join(this.box.root, `${name}.undo`) };
    return new Session(this, new UndoHistory({ env: this.box.env, workspace: this.workspace, session, ...options }));
  }

  [Symbol.dispose](): void {
    this.box[Symbol.dispose]();
  }
}

export class Session {
  readonly count: TurnCount = { turns: 0, lastCouldWrite: false };

  constructor(
    private readonly project: Project,
    readonly history: UndoHistory,
  ) {}

  /** If it is `late`, no call is heard of until all have run. */
  async begin({ late = false, namesAllFiles = true } = {}): Promise<Turn> {
    await this.history.beforeTurn(this.count);
    const recording = await this.history.record(this.count);
    recording.recorder.begin({ namesAllFiles });
    this.count.turns++;
    return new Turn(this.project, recording, late);
  }

  async turn(work: (turn: Turn) => unknown, options?: Parameters<Session["begin"]>[0]): Promise<string[]> {
    const turn = await this.begin(options);
    await work(turn);
    return turn.end();
  }

  /** The lines that it says about files, and whether it was complete. */
  async undo(options?: UndoOptions): Promise<[string[], boolean]> {
    const report = await this.history.undo(this.count, options);
    return [describeUndo(report).filter((line) => !/^(Only files|Undo with)/.test(line)), report.complete];
  }

  async redo(): Promise<[string[], boolean]> {
    const report = await this.history.redo(this.count);
    return [describeUndo(report), report.complete];
  }
}

export class Turn {
  readonly #unheard: ToolCall[] = [];
  #calls = 0;

  constructor(
    private readonly project: Project,
    readonly recording: Recording,
    private readonly late: boolean,
  ) {}

  /** `reported` replaces parts of Cursor's diff, and `null` leaves it out. */
  write(path: string, content: Content, reported: Partial<FileDiff> | null = {}): void {
    this.call("edit", { path }, () => {
      const oldText = this.#textOf(path);
      this.project.save(path, content);
      return reported ? { diff: { path, oldText, newText: this.#textOf(path)!, ...reported } } : {};
    });
  }

  /** Replaces text and keeps all other bytes. */
  edit(path: string, from: string, to: string, reported?: Partial<FileDiff> | null): void {
    this.write(path, Buffer.from(this.project.read(path).replace(from, to), "latin1"), reported);
  }

  delete(path: string, { withText = true } = {}): void {
    this.call("delete", { path }, () => {
      const oldText = this.#textOf(path) ?? "";
      fs.rmSync(this.project.at(path));
      return withText ? { diff: { path, oldText, newText: "", deleted: true } } : {};
    });
  }

  shell(command: string): void {
    const { workspace, box } = this.project;
    this.command(() => execFileSync("sh", ["-c", command], { cwd: workspace, env: box.env, stdio: "pipe" }), command);
  }

  command(work: () => unknown, command = "work"): void {
    this.call("shell", { command }, () => (work(), { exitCode: 0 }));
  }

  call(kind: ToolCall["kind"], given: ToolCall["arguments"], run: () => Partial<ToolCall>): void {
    const call: ToolCall = { id: String(++this.#calls), kind, title: kind, arguments: given, status: "running" };
    this.#send(call);
    this.#send({ ...call, status: "completed", ...run() });
  }

  /** The model thinks until the recorder has scanned the workspace, and knows that no event is under way. */
  async pause(): Promise<void> {
    this.#catchUp();
    this.recording.recorder.listening = true;
    const original = Object.getOwnPropertyDescriptor(Snapshot.prototype, "scan")!;
    await new Promise((scanned) => {
      Snapshot.prototype.scan = function () {
        Object.defineProperty(Snapshot.prototype, "scan", original);
        const scan = this.scan();
        scanned(scan);
        return scan;
      };
    });
    // Timers fire in order, so however busy the machine is, the recorder's has ticked in each of these.
    for (let tick = 0; tick < 7; tick++) await Bun.sleep(30);
    this.recording.recorder.listening = false;
  }

  end(): Promise<string[]> {
    this.#catchUp();
    return this.recording.end();
  }

  /** Leaves the store as a kill would. What was not yet heard is lost. */
  async kill(): Promise<void> {
    const folder = join(
      this.project.stores,
      fs.readdirSync(this.project.stores).find((name) => !name.includes("."))!,
    );
    const [histories, copy] = [join(folder, "histories"), join(this.project.box.root, "at-the-kill")];
    fs.cpSync(histories, copy, { recursive: true });
    await this.recording.end();
    fs.rmSync(histories, { recursive: true });
    fs.renameSync(copy, histories);
  }

  #send(call: ToolCall): void {
    this.#unheard.push(call);
    if (!this.late) this.#catchUp();
  }

  #catchUp(): void {
    for (const call of this.#unheard.splice(0)) this.recording.recorder.see(call);
  }

  /** As Cursor may decode it. */
  #textOf(path: string): string | undefined {
    const file = this.project.at(path);
    if (!fs.existsSync(file) || !fs.statSync(file).isFile()) return undefined;
    return new TextDecoder().decode(fs.readFileSync(file)).replaceAll("\r\n", "\n");
  }
}
