import type { Conversation } from "../agent/conversation.ts";
import { type AgentEnd, toAgentEnd } from "../agent/events.ts";
import { openConversation } from "../agent/open-conversation.ts";
import { compileSchema } from "../agent/schemas.ts";
import { SessionStore } from "../agent/session-store.ts";
import { BACKGROUND_START_MS } from "../control/background.ts";
import { Channel } from "../control/channel.ts";
import type { Link, Methods } from "../control/link.ts";
import { type Controllable, controlMethods, type RunningEntry } from "../control/requests.ts";
import { Stop } from "../control/stop.ts";
import { textOf } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { isEnd } from "../core/events.ts";
import type { Env } from "../core/folders.ts";
import { withTimeLimit } from "../core/time-limit.ts";
import { Cli } from "../cursor/cli.ts";
import { listKeys } from "../cursor/credentials.ts";
import { stopped } from "../cursor/failures.ts";
import { findModel } from "../cursor/models/ids.ts";
import { requireTrust } from "../cursor/trust.ts";
import type { Engine } from "../engine/engine.ts";
import { beginRecording } from "../wire/recorder.ts";
import { redact } from "../wire/secrets.ts";
import { isBeingWritten } from "../workspace/history.ts";
import { Attendants } from "./attendance.ts";
import { claimFolder, Place } from "./places.ts";
import type { AttendParams, StartParams, StartReply, TaskSpec } from "./protocol.ts";
import { TaskReport, WAITING_FOR_CURSOR } from "./report.ts";
import { requireNoTask, taskStillRuns } from "./status.ts";
import { TaskFiles } from "./task-files.ts";

/** A task that has been accepted. */
interface Accepted {
  task: TaskSpec;
  engine: Engine;
  conversation: Conversation;
  report: TaskReport;
  place: Place;
}

const PROMPT_LENGTH = 1000;
const WAITING_FOR_SESSION = "Waiting for another turn in this session";

/** The process of one task: it accepts the task from its starter, waits for a place, runs the turn and ends. */
export class TaskProcess implements Controllable {
  readonly #store: SessionStore;
  readonly #channel: Channel;
  readonly #since = Date.now();
  readonly #attendants = new Attendants((request) => this.#accepted?.report.refusals.allow(request));
  readonly #cancel = new AbortController();
  /** The task's place and locks. They are released before its end is written, so the next task finds them free. */
  readonly #held = new AsyncDisposableStack();
  readonly #files = new DisposableStack();
  readonly #asked = Promise.withResolvers<{ starter: Link; accepting: Promise<StartReply> }>();
  readonly #over = Promise.withResolvers<void>();
  #accepted: Accepted | undefined;

  constructor(
    private readonly env: Env,
    private readonly key: string,
    private readonly loadEngine: (task: TaskSpec) => Promise<Engine>,
  ) {
    this.#store = new SessionStore(env);
    this.#channel = new Channel(env, (caller) => this.#serve(caller), key);
  }

  async run(): Promise<void> {
    using channel = this.#channel;
    await channel.announce();
    const asked = await withTimeLimit(this.#asked.promise, BACKGROUND_START_MS, () => undefined);
    try {
      await asked?.accepting;
      if (this.#accepted) await this.#work(this.#accepted);
    } catch {
      // The starter is told why the task was refused, and then hangs up.
      await withTimeLimit(asked!.starter.closed, BACKGROUND_START_MS, () => {});
    } finally {
      await this.#held.disposeAsync();
      this.#files.dispose();
      this.#over.resolve();
    }
  }

  running(): RunningEntry[] {
    if (!this.#accepted) return [];
    const { task, engine, conversation } = this.#accepted;
    const { id, cwd, choices } = conversation;
    const rows = engine.running();
    return rows.length > 0
      ? rows
      : [{ id, host: task.host ?? "repl", cwd, model: choices.model, state: "waiting", since: this.#since }];
  }

  async stop(id?: string): Promise<string[]> {
    const name = this.#accepted?.conversation.id;
    if (name === undefined || (id !== undefined && id !== name)) return [];
    await Promise.all([this.#accepted!.engine.stop(), this.cancel(stopped())]);
    return [name];
  }

  /** Ends the turn as cancelled, or with `error`. Resolves once the task is over. */
  cancel(error?: CursorxError): Promise<void> {
    this.#cancel.abort(error);
    return this.#over.promise;
  }

  #serve(caller: Link): Methods {
    const start = (params: StartParams): Promise<StartReply> => {
      const accepting = this.#accept(params);
      this.#asked.resolve({ starter: caller, accepting });
      if (params.endsWithStarter) void caller.closed.then(() => this.cancel());
      return accepting;
    };
    return {
      ...controlMethods(this),
      start,
      attend: (params: AttendParams, call) => this.#attendants.admit(params, call),
      cancel: () => this.cancel(),
    };
  }

  /** Makes every check that needs no Cursor, and then puts the task on record. */
  async #accept(task: TaskSpec): Promise<StartReply> {
    const { spec, settings, session, host = "repl" } = task;
    const store = this.#store;
    const engine = await this.loadEngine(task);
    const onWait = (): void => this.#accepted?.report.update({ waiting: true, activity: WAITING_FOR_SESSION });
    const interaction = { host, onWait, hooks: this.#attendants.hooks };
    const conversation = await openConversation({ spec, engine, store }, session, interaction);
    const { id: name, choices, cwd, workspace } = conversation;
    const inProject = workspace === cwd;
    await requireNoTask(store, name);
    await Promise.all([
      new Cli({ env: this.env }).command(),
      task.schema && compileSchema(task.schema),
      inProject && requireTrust(this.env, { cwd, policy: { ...spec.policy, approve: choices.approve, fenced: [] } }),
    ]);
    if (task.record !== undefined) beginRecording(task.record);
    const notices = inProject && !spec.policy.readOnly ? await this.#claimFolder(task) : [];
    notices.push(...(await doubtModel(engine, choices.model)));

    const place = this.#held.use(new Place(this.env, settings.maxAgents));
    this.#held.use(await store.hold(name));
    await this.#held.use(conversation).ensureSaved();
    this.#accepted = { task, engine, conversation, place, report: await this.#beginReport(task, conversation, place) };
    return { name, notices };
  }

  /** Takes the session's task files, and writes the first record. */
  async #beginReport(task: TaskSpec, { id, choices, workspace }: Conversation, place: Place): Promise<TaskReport> {
    const claimed = await TaskFiles.claim(this.#store, id);
    if (!claimed) throw taskStillRuns(id);
    this.#files.use(claimed.lock);
    const waiting = !(await place.tryTake());
    const queued = `Waiting for a place, since maxAgents allows ${task.settings.maxAgents} at once`;
    const prompt = redact(textOf(task.prompt.slice(0, 1)), listKeys(this.env, {}));
    const report = new TaskReport(claimed.files, workspace, {
      key: this.key,
      turns: await this.#countTurns(id),
      prompt: prompt.slice(0, PROMPT_LENGTH).toWellFormed(),
      model: choices.model,
      waiting,
      activity: waiting ? queued : WAITING_FOR_CURSOR,
    });
    await this.#files.use(report).begin();
    return report;
  }

  async #countTurns(name: string): Promise<number> {
    return (await this.#store.load(name).catch(() => undefined))?.turns.length ?? 0;
  }

  /** Returns a notice if another turn writes in the task's folder. */
  async #claimFolder({ spec, alone }: TaskSpec): Promise<string[]> {
    if (this.#held.use(await claimFolder(this.env, spec.cwd)) && !(await isBeingWritten(this.env, spec.cwd))) return [];
    const crowded = `Another turn is writing in ${spec.cwd}.`;
    if (alone) throw new CursorxError("busy", crowded, { hint: "Wait for it, or give this one a worktree." });
    return [`${crowded} With --worktree, each has its own copy.`];
  }

  async #work(accepted: Accepted): Promise<void> {
    const { task, conversation, report } = accepted;
    const { signal } = this.#cancel;
    const end = await this.#runTurn(accepted).catch((thrown: unknown) => toAgentEnd(thrown, signal));
    // Only clearing up can fail here, and the turn's own end says more.
    await this.#held.disposeAsync().catch(() => {});
    const error: unknown = signal.reason;
    const wasStopped = end.type === "done" && end.stopReason === "cancelled" && error instanceof CursorxError;
    const turns = await this.#countTurns(conversation.id);
    await report.end(wasStopped ? { type: "error", error } : end, turns, task.strict);
  }

  async #runTurn({ task, conversation, report, place }: Accepted): Promise<AgentEnd> {
    await place.take(this.#cancel.signal);
    report.update({ waiting: false, activity: WAITING_FOR_CURSOR });
    using limit = new Stop(task.timeoutSeconds);
    const signal = AbortSignal.any([this.#cancel.signal, limit.signal]);
    const events = conversation.turn(task.prompt, {
      signal,
      schema: task.schema,
      onBegin: (turnIndex) => report.noteTurn(turnIndex),
      onChangedFiles: (files) => report.update({ files }),
    });
    for await (const event of events) {
      if (isEnd(event)) return limit.withTimeoutError(event) as AgentEnd;
      report.add(event);
      // The state folder may have been deleted, and a task that `stop` cannot find would work on unseen.
      if (event.type === "tool") await this.#channel.announce().catch(() => {});
    }
    return { type: "done", stopReason: "cancelled" };
  }
}

/** Returns a notice if the cached list lacks the model. That list may be out of date, so only Cursor can refuse. */
async function doubtModel({ cursor }: Engine, id: string): Promise<string[]> {
  const { models, source } = await cursor.models({ discover: "never" });
  try {
    if (source === "cache") findModel({ id }, models);
    return [];
  } catch {
    const doubt = `The model ${JSON.stringify(id)} was not among your account's when they were last listed`;
    return [`${doubt}, so this task may fail. \`cursorx models --refresh\` lists them.`];
  }
}
