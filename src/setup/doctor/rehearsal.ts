import { mkdir, mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Bridge } from "../../bridge/bridge.ts";
import { Inquiry, type Launch } from "../../bridge/inquiry.ts";
import type { BridgeLimits } from "../../bridge/limits.ts";
import type { ChatRequest } from "../../bridge/request.ts";
import { textOf } from "../../core/content.ts";
import { CursorxError } from "../../core/errors.ts";
import type { Env } from "../../core/folders.ts";
import type { HostTool, Message } from "../../core/message.ts";
import type { ModelRequest } from "../../core/model.ts";
import type { Backend } from "../../core/settings.ts";
import { createCursor } from "../../cursor/cursor.ts";
import { durationOf } from "../../cursor/limits.ts";
import type { Cursor, Session } from "../../cursor/session.ts";
import type { Context } from "./context.ts";
import { WORD_TOOL } from "./script.ts";
import { Stopwatch } from "./stopwatch.ts";

export async function makeScratchFolder(env: Env): Promise<string> {
  return realpath(await mkdtemp(join(env.TMPDIR || tmpdir(), "cursorx-doctor-")));
}

/**
 * The product's own driver and bridge, at work in a scratch folder. Disposing of it leaves no process,
 * profile, shelved conversation or file behind.
 */
export class Rehearsal implements AsyncDisposable {
  readonly workspace: string;
  readonly cursor: Cursor;
  readonly stopwatch: Stopwatch;
  /** The text of every prompt that Cursor was sent. */
  readonly prompts: string[] = [];
  /** Aborts when the run is interrupted, or time is up. */
  readonly signal: AbortSignal;
  readonly #sessions: Session[] = [];
  #bridge: Bridge | undefined;

  static async open(context: Context, backend: Backend, model: ModelRequest): Promise<Rehearsal> {
    const rehearsal = new Rehearsal(context, backend, model, await makeScratchFolder(context.env));
    await mkdir(rehearsal.workspace);
    return rehearsal;
  }

  private constructor(
    private readonly context: Context,
    backend: Backend,
    private readonly model: ModelRequest,
    /** A temp folder that holds the workspace. */
    readonly folder: string,
  ) {
    const { env, limits, signal } = context;
    this.workspace = join(folder, "workspace");
    this.signal = AbortSignal.any([signal, AbortSignal.timeout(limits.rehearsalMs)]);
    this.stopwatch = new Stopwatch(backend);
    const cursor = createCursor({ env, backend, limits, tap: (spawn) => this.stopwatch.tap(spawn) });
    this.cursor = { ...cursor, open: (options) => this.#watch(cursor.open(options)) };
  }

  /** What the bridge opens a session with, for a host that has tools. */
  get launch(): Launch {
    return new Inquiry(this.request([], [WORD_TOOL])).launch;
  }

  /** The error for work that `signal` ended. After an interruption nobody sees it. */
  get overdue(): CursorxError {
    return new CursorxError("timeout", `Cursor did not finish in ${durationOf(this.context.limits.rehearsalMs)}.`);
  }

  request(messages: Message[], tools: HostTool[]): ChatRequest {
    return { kind: "turn", cwd: this.workspace, model: this.model, instructions: "", messages, tools };
  }

  /** With one seat it starts no spare, and its shelf is in the scratch folder. */
  bridge(limits?: Partial<BridgeLimits>): Bridge {
    return (this.#bridge ??= new Bridge({
      cursor: this.cursor,
      env: { XDG_STATE_HOME: this.folder },
      maxAgents: 1,
      idleMinutes: 1,
      limits: { ...this.context.limits, ...limits },
    }));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#bridge?.close();
    for (const session of this.#sessions) {
      await session.close();
      await this.cursor.forget(session.ref);
    }
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  async #watch(opening: Promise<Session>): Promise<Session> {
    const session = await opening.catch((thrown: unknown) => {
      throw this.signal.aborted ? this.overdue : thrown;
    });
    this.#sessions.push(session);
    const prompt = session.prompt.bind(session);
    session.prompt = (parts, signal) => {
      this.prompts.push(textOf(parts));
      return prompt(parts, signal);
    };
    return session;
  }
}
