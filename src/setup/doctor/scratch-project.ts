import { mkdir, mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Bridge } from "../../bridge/bridge.ts";
import { offerControl } from "../../control/requests.ts";
import { textOf, textPart } from "../../core/content.ts";
import { CursorxError } from "../../core/errors.ts";
import type { HostCall, ToolCall, Turn } from "../../core/events.ts";
import type { Env } from "../../core/folders.ts";
import type { HostTool, Message } from "../../core/message.ts";
import type { AppliedModel } from "../../core/model.ts";
import type { Settings } from "../../core/settings.ts";
import type { CursorOptions } from "../../cursor/cursor.ts";
import { DEFAULT_LIMITS as CURSOR_LIMITS, describeWait } from "../../cursor/limits.ts";
import { CAPABILITIES, type Session } from "../../cursor/session.ts";
import { createEngine } from "../../engine/create-engine.ts";
import type { Engine } from "../../engine/engine.ts";
import type { Launch } from "../../engine/launch.ts";
import { ENGINE_LIMITS } from "../../engine/limits.ts";
import type { PromptObserver } from "../../engine/observer.ts";
import { ManagedSession } from "../../engine/managed-session.ts";
import { Stopwatch } from "./stopwatch.ts";

/** The product's own limits, and one for all that is done in a scratch project, however lively the model. */
export const DOCTOR_LIMITS = { ...CURSOR_LIMITS, ...ENGINE_LIMITS, checkMs: 3 * 60_000 };

const HOST = "doctor";
/** A model that goes on calling tools is cut off here, since each round costs. */
const MOST_ROUNDS = 5;

/** What every check that starts the CLI is given. */
export interface CheckContext {
  env: Env;
  limits: typeof DOCTOR_LIMITS;
  /** Aborts when the user interrupts the run. */
  signal: AbortSignal;
}

/** The settings that are being tested. */
export type Target = Settings;

export interface PlayedHost {
  instructions?: string;
  tools?: HostTool[];
  run?(call: HostCall): string;
  /** Called for each piece of text or thought. */
  onOutput?: () => void;
}

export async function makeScratchFolder(env: Env): Promise<string> {
  return realpath(await mkdtemp(join(env.TMPDIR || tmpdir(), "cursorx-doctor-")));
}

/** However `work` ends, no process, profile or file is left behind. */
export async function inScratchProject<T>(
  context: CheckContext,
  target: Target,
  work: (scratch: ScratchProject) => Promise<T>,
): Promise<T> {
  await using scratch = new ScratchProject(context, target, await makeScratchFolder(context.env));
  await mkdir(scratch.project);
  using _ = await offerControl(scratch.engine, context.env);
  return await work(scratch).catch((thrown: unknown) => {
    // After an interruption nobody sees this error.
    if (!scratch.signal.aborted) throw thrown;
    throw new CursorxError("timeout", `Cursor did not finish in ${describeWait(context.limits.checkMs)}.`);
  });
}

/** The product's own engine and bridge, at work on a throw-away project. */
export class ScratchProject implements AsyncDisposable {
  readonly project: string;
  readonly engine: Engine;
  readonly stopwatch: Stopwatch;
  /** The text of every prompt that Cursor was sent. */
  readonly prompts: string[] = [];
  /** Aborts when the run is interrupted, or time is up. */
  readonly signal: AbortSignal;
  readonly #session: ManagedSession;
  readonly #bridge: Bridge;

  constructor(
    { env, limits, signal }: CheckContext,
    private readonly target: Target,
    /** A temp folder that holds the project. */
    readonly folder: string,
  ) {
    this.project = join(folder, "project");
    this.signal = AbortSignal.any([signal, AbortSignal.timeout(limits.checkMs)]);
    this.stopwatch = new Stopwatch(target.backend);
    const observers: PromptObserver[] = [{ prompt: (_start, parts) => void this.prompts.push(textOf(parts)) }];
    const driver: Partial<CursorOptions> = { recordDir: undefined, tap: (spawn) => this.stopwatch.tap(spawn) };
    // With room for one process, the engine starts no spare of its own.
    this.engine = createEngine({ ...target, maxAgents: 1, maxToolCalls: 0 }, { env, driver, limits, observers });
    this.#session = new ManagedSession(this.engine, { host: HOST, conversation: HOST, trial: true });
    this.#bridge = new Bridge(this.engine);
  }

  /** Plays a host: gives the model a task through the bridge, and answers its calls. */
  async chat(task: string, host: PlayedHost = {}): Promise<Observations> {
    const { instructions = "", tools = [] } = host;
    const seen = new Observations(host.onOutput);
    const messages: Message[] = [{ role: "user", content: [textPart(task)] }];
    const request = { ...this.#setup, kind: "turn", host: HOST, instructions, tools } as const;
    for (let round = 0; round < MOST_ROUNDS; round++) {
      const said = seen.text.length;
      const called = seen.hostCalls.length;
      await seen.follow(this.#bridge.respond({ ...request, messages: [...messages] }, this.signal));
      const calls = seen.hostCalls.slice(called);
      if (!host.run || calls.length === 0) break;
      messages.push({ role: "assistant", text: seen.text.slice(said), calls });
      for (const call of calls) messages.push({ role: "tool", callId: call.id, content: [textPart(host.run(call))] });
    }
    return seen;
  }

  /** Opens a sealed session as the bridge does, unless `launch` has another policy. */
  async connect(launch: Partial<Launch> = {}): Promise<Session> {
    const sealed: Launch = { ...this.#setup, ...launch, policy: { fenced: CAPABILITIES, ...launch.policy } };
    return (await this.#session.connect(sealed, { signal: this.signal })).live;
  }

  /** Gives that session a task with no briefing. */
  prompt(task: string): Turn {
    return this.#session.prompt([textPart(task)], { purpose: "user", signal: this.signal }).leg;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([this.#bridge.close(), this.#session.forget()]);
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  get #setup(): Pick<Launch, "cwd" | "model" | "ephemeral"> {
    return { cwd: this.project, model: { id: this.target.model }, ephemeral: true };
  }
}

/** What came of one or more turns. */
export class Observations {
  model: AppliedModel | undefined;
  /** The answer, in the pieces in which it came. */
  readonly pieces: string[] = [];
  thinking = "";
  readonly hostCalls: HostCall[] = [];
  readonly #builtIns = new Map<string, ToolCall>();

  constructor(private readonly onOutput?: () => void) {}

  get text(): string {
    return this.pieces.join("");
  }

  /** The calls of Cursor's own tools, in their last state. */
  get builtIns(): ToolCall[] {
    return [...this.#builtIns.values()];
  }

  /** Rejects unless the turn ends well. What it did until then is kept. */
  async follow(turn: Turn): Promise<undefined> {
    for await (const event of turn) {
      if (event.type === "text" || event.type === "thinking") this.onOutput?.();
      if (event.type === "start") this.model = event.model;
      else if (event.type === "text") this.pieces.push(event.text);
      else if (event.type === "thinking") this.thinking += event.text;
      else if (event.type === "tool") this.#builtIns.set(event.call.id, event.call);
      else if (event.type === "host_call") this.hostCalls.push(event.call);
      else if (event.type === "error") throw event.error;
      else if (event.type === "done" && event.stopReason === "cancelled") {
        throw new CursorxError("failed", "Cursor cancelled the turn.");
      }
    }
  }
}
