/** What the tools do. Each call starts or follows tasks, under a policy that only the user sets. */
import { join, resolve } from "node:path";
import type { ConversationSpec } from "../agent/open-conversation.ts";
import type { SavedSession } from "../agent/saved-session.ts";
import { applySession, diffSession, listChanges } from "../agent/session-changes.ts";
import { SessionStore } from "../agent/session-store.ts";
import { textPart } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { writePrivate } from "../core/files.ts";
import { type Env, realDirectory } from "../core/folders.ts";
import { truncate } from "../core/printable.ts";
import type { Settings } from "../core/settings.ts";
import { grantsTrust } from "../cursor/trust.ts";
import { cancelTask, waitForTask } from "../tasks/follow.ts";
import type { TaskHooks, TaskSpec } from "../tasks/protocol.ts";
import { startTask } from "../tasks/start.ts";
import { readTask, type TaskStatus } from "../tasks/status.ts";
import { describeApply } from "../workspace/report.ts";
import { diffProject } from "../workspace/review.ts";
import { Approvals } from "./approvals.ts";
import type { Call } from "./calls.ts";
import { Guard } from "./guard.ts";
import { type Keep, listSome, type Report, type ReportedError, type TaskReport } from "./results.ts";
import { readReview, REVIEW_SCHEMA, reviewPrompt } from "./review.ts";

/** All that the user's flags say. No tool can change it. */
export interface DelegationOptions {
  env: Env;
  cwd: string;
  policy: ConversationSpec["policy"];
  timeoutSeconds?: number;
  /** Called for each task, so that a change counts without a restart of the host. */
  readSettings: () => Promise<Settings>;
}

type ToolInput = { prompt: string; session?: string };
type Order = Pick<TaskSpec, "prompt" | "schema" | "session"> & { writes?: true; worktree?: boolean };

/** Some clients give up on a call that sends no progress. */
const HEARTBEAT_MS = 15_000;
const MESSAGE_CHARACTERS = 400;

/** The end of a range such as `main...HEAD`, which says no more than `main` does as a base. */
const UP_TO_HEAD = /\.{2,3}(?:HEAD)?$/;

export class Delegation {
  readonly #store: SessionStore;
  readonly #guard: Guard;
  /** The open requests of each running task that this server has started or waited for. */
  readonly #approvals = new Map<string, Approvals>();

  constructor(private readonly options: DelegationOptions) {
    this.#store = new SessionStore(options.env);
    this.#guard = new Guard(options);
  }

  async ask({ prompt, models, session }: ToolInput & { models?: string[] }, call: Call): Promise<Report> {
    if (session !== undefined && new Set(models).size > 1)
      throw new CursorxError("usage", "A session goes on with one model.", {
        hint: "Leave out `session`, or name one model.",
      });
    return this.#run({ prompt: [textPart(prompt)], session }, models, call);
  }

  async review(
    { base, focus, models }: { base?: string; focus?: string; models?: string[] },
    call: Call,
  ): Promise<Report> {
    const { env, cwd } = this.options;
    const isDenied = await this.#guard.readDenier(call);
    const { patch, denied } = await diffProject(env, cwd, { base: base?.replace(UP_TO_HEAD, ""), isDenied });
    const leftOut = denied.length > 0 && `Left out, since a rule denies reading them: ${listSome(denied)}.`;
    const report = patch
      ? await this.#run({ prompt: reviewPrompt(patch, focus), schema: REVIEW_SCHEMA }, models, call)
      : { tasks: [], note: "There are no changes to review." };
    return { ...report, note: [report.note, leftOut].filter(Boolean).join(" ") || undefined };
  }

  async delegate(input: ToolInput & { model?: string; worktree?: boolean }, call: Call): Promise<Report> {
    const { prompt, model, session, worktree } = input;
    this.#guard.requireWritable("delegate", call);
    const order: Order = { prompt: [textPart(prompt)], session, worktree, writes: true };
    return this.#run(order, model === undefined ? [] : [model], call);
  }

  async wait({ session }: { session: string }, call: Call): Promise<Report> {
    await this.#requireOwn(session);
    return summarise([await this.#follow(session, call)]);
  }

  async cancel({ session }: { session: string }, call: Call): Promise<Report> {
    await this.#requireOwn(session);
    await cancelTask(this.options.env, session);
    return summarise([await this.#report(await readTask(this.#store, session), call)]);
  }

  async apply({ session }: { session: string }, call: Call): Promise<Report> {
    this.#guard.requireWritable("apply", call);
    await this.#requireOwn(session);
    await this.#guard.requireAllowedFiles((await listChanges(this.#store, session)).files, call);
    const outcome = await applySession(this.#store, session);
    const { applied, conflicts } = outcome;
    if (conflicts.length > 0) {
      const reasons = conflicts.map(({ path, reason }) => `${path}: ${reason}.`);
      throw new CursorxError("failed", `Nothing was applied. ${reasons.join(" ")}`, {
        hint: "`wait` gives the task's diff and its worktree, from which to merge by hand.",
      });
    }
    const task = await this.#report(await readTask(this.#store, session), call);
    // The first lines name each applied file, which could be thousands.
    const notices = describeApply(outcome).slice(applied.length);
    const note = applied.length > 0 ? `Applied ${listSome(applied)}.` : undefined;
    // The turn's error would read as a failure to apply.
    return { tasks: [{ ...task, notices, diff: undefined, answer: undefined, error: undefined }], note };
  }

  readonly keep: Keep = async (session, fileName, content) => {
    const path = join(this.#store.taskFolder(session), fileName);
    await writePrivate(path, content);
    return path;
  };

  /** Starts a task for each model, and follows them all. */
  async #run(order: Order, models: string[] = [], call: Call): Promise<Report> {
    const { env } = this.options;
    const saved = order.session === undefined ? undefined : await this.#requireOwn(order.session);
    const settings = await this.options.readSettings();
    const spec = await this.#specify(order, settings, call);
    if (!spec.policy.trust && !order.worktree && !saved?.worktree) await this.#guard.askForTrust(call);
    if (call.cancelled.aborted) throw new CursorxError("cancelled", "The call was cancelled.");

    const run = async (model: string | undefined): Promise<TaskReport> => {
      const name = await this.#start(order, { ...spec, asked: { ...spec.asked, model } }, settings, call);
      const report = await this.#follow(name, call);
      if (call.cancelled.aborted) await cancelTask(env, name);
      return report;
    };
    const outcomes = await Promise.allSettled(models.length > 0 ? [...new Set(models)].map(run) : [run(undefined)]);
    const failure = outcomes.find((outcome) => outcome.status === "rejected");
    const report = summarise(outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? outcome.value : [])));
    return { ...report, error: failure && describeFailure(failure.reason, call) };
  }

  async #specify({ writes, worktree }: Order, { model, approve }: Settings, call: Call): Promise<ConversationSpec> {
    const { cwd, policy } = this.options;
    const deny = await this.#guard.denyRules(call);
    const trust = grantsTrust(policy, approve);
    const mode = writes ? "agent" : "ask";
    return {
      cwd,
      worktree,
      // A tool of the user's MCP servers could write too.
      policy: writes ? { ...policy, deny, trust } : { deny: [...deny, "Mcp(*:*)"], trust, readOnly: true },
      defaults: { model, mode, approve: writes ? approve : "none" },
      asked: { mode },
      save: true,
      replaying: false,
    };
  }

  async #start(
    { prompt, schema, session, writes }: Order,
    spec: ConversationSpec,
    settings: Settings,
    call: Call,
  ): Promise<string> {
    const { env, timeoutSeconds } = this.options;
    const approvals = new Approvals();
    const task = { spec, settings, session, prompt, schema, timeoutSeconds, host: "mcp", alone: writes };
    const hooks = writes && call.confirm ? approvals.hooks : undefined;
    const started = await startTask(env, task, { hooks, endsWithStarter: !writes });
    void this.#attendUntilOver(started.name, approvals).finally(() => started[Symbol.dispose]());
    return started.name;
  }

  /** Keeps the task's requests for the user between calls too. */
  async #attendUntilOver(name: string, approvals: Approvals, hooks?: TaskHooks): Promise<void> {
    this.#approvals.set(name, approvals);
    // A call that follows the task meets the same failure, and reports it.
    await waitForTask(this.options.env, name, { hooks }).catch(() => {});
    if (this.#approvals.get(name) === approvals) this.#approvals.delete(name);
  }

  /** Resolves when the task has ended, or the call is due. */
  async #follow(name: string, call: Call): Promise<TaskReport> {
    const known = this.#approvals.get(name);
    const approvals = known ?? new Approvals();
    if (!known && call.confirm) void this.#attendUntilOver(name, approvals, approvals.hooks);
    let news = "Starting";
    const tell = (): void => call.progress(news);
    using _attending = approvals.attend(call);
    using _heartbeat = setInterval(tell, HEARTBEAT_MS);
    const status = await waitForTask(this.options.env, name, {
      signal: call.due,
      onStatus: ({ model, state, activity }) => {
        news = `${model}: ${activity ?? state}`;
        tell();
      },
    });
    return this.#report(status, call);
  }

  async #report(status: TaskStatus, call: Call): Promise<TaskReport> {
    const { name: session, state, model, refused, notices, error } = status;
    const worktree = (await this.#store.load(session))?.worktree?.path;
    const known = { session, model, refused, worktree };
    if (state === "waiting" || state === "running") {
      const activity = this.#approvals.get(session)?.pending
        ? "Waiting for the user, whom `wait` asks"
        : status.activity;
      return { ...known, state: "running", activity, notices, files: status.files.map((path) => ({ path })) };
    }
    const answer = readReview(status.value) ?? { answer: status.answer || undefined };
    const ending = { ...known, state, ...answer, error: error && describeFailure(error, call), notices };
    // The task ended before its prompt was sent, so the session's last turn is an earlier one.
    if (!worktree && status.turnIndex === undefined) return { ...ending, files: [] };

    // A worktree's changes count together, since `apply` brings them all. The diff is read first, because that
    // recovers the changes of a turn that was killed.
    const { bytes, remarks } = await diffSession(this.#store, session, { all: Boolean(worktree) });
    const changes = await listChanges(this.#store, session, { lines: true, lastTurn: !worktree });
    if (changes.files.length === 0) return { ...ending, ...changes };
    // A command may have changed a file that the caller may not read.
    const isDenied = await this.#guard.readDenier(call);
    const denied = changes.files.map(({ path }) => path).filter((path) => isDenied(resolve(this.options.cwd, path)));
    if (denied.length === 0)
      return { ...ending, ...changes, notices: [...notices, ...remarks], diff: bytes.toString() };
    const noDiff = `There is no diff, since a rule denies reading ${listSome(denied)}.`;
    return { ...ending, ...changes, notices: [...notices, noDiff] };
  }

  async #requireOwn(session: string): Promise<SavedSession> {
    const saved = await this.#store.load(session);
    if (saved && realDirectory(saved.cwd) === this.options.cwd) return saved;
    throw new CursorxError("usage", `This project has no session ${JSON.stringify(session)}.`, {
      hint: "Give the `session` of an earlier result. `cursorx sessions` lists this project's.",
    });
  }
}

export function describeFailure(thrown: unknown, { caller }: Call): ReportedError {
  const error = CursorxError.from(thrown);
  const { code, message, hint } = caller.explain?.(error) ?? error;
  // The calling model has tools and fields in place of these commands and flags, which its sandbox may not even run.
  const step = hint
    ?.replace(/^Run `cursorx sessions wait .*/, "Call `wait` or `cancel` first.")
    .replace("--worktree", "`worktree`");
  return { code, message: truncate(message, MESSAGE_CHARACTERS), hint: step && truncate(step, MESSAGE_CHARACTERS) };
}

function summarise(tasks: TaskReport[]): Report {
  if (tasks.some(({ state }) => state === "running"))
    return { tasks, note: "Call `wait` with the session of each running task." };
  const unapplied = tasks.some(({ applied }) => applied === false);
  return { tasks, note: unapplied ? "The changes are in a worktree until you call `apply`." : undefined };
}
