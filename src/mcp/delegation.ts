/** What the tools do. Each call starts or follows tasks, under a policy that only the user sets. */
import { join, resolve } from "node:path";
import { assertBelongs } from "../agent/conversation.ts";
import type { ConversationSpec } from "../agent/open-conversation.ts";
import type { SavedSession } from "../agent/saved-session.ts";
import { applySession, diffSession, listChanges } from "../agent/session-changes.ts";
import { SessionStore } from "../agent/session-store.ts";
import { textPart } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { writePrivate } from "../core/files.ts";
import type { Env } from "../core/folders.ts";
import { spelledOut } from "../core/printable.ts";
import type { Settings } from "../core/settings.ts";
import { coversPath, parseRule } from "../cursor/permission-rules.ts";
import { rememberTrust, untrustedHooks } from "../cursor/trust.ts";
import { readDenier } from "../cursor/user-config.ts";
import { cancelTask, waitForTask } from "../tasks/follow.ts";
import { startTask, type TaskHooks, type TaskSpec } from "../tasks/start.ts";
import { isLive, readTask, type TaskStatus } from "../tasks/status.ts";
import { diffProject } from "../workspace/review.ts";
import { Approvals } from "./approvals.ts";
import type { Caller } from "./callers.ts";
import type { Call } from "./calls.ts";
import { type Keep, type Report, type ReportedError, reportError, type TaskReport } from "./results.ts";
import { readReview, REVIEW_SCHEMA, reviewPrompt } from "./review.ts";

/** All that the user's flags say. No tool can change it. */
export interface DelegationOptions {
  env: Env;
  cwd: string;
  policy: ConversationSpec["policy"];
  timeoutSeconds?: number;
  /** Read for each task, so that a change counts without a restart of the host. */
  readSettings: () => Promise<Settings>;
}

/** A call of a tool, with who made it. */
export type Visit = Call & { caller: Caller };

type Order = Pick<TaskSpec, "prompt" | "schema" | "session"> & { writes?: true; worktree?: boolean };

/** Some clients give up on a call that sends no progress. */
const HEARTBEAT_MS = 15_000;
const STILL_RUNNING = "Call `wait` with the session of each running task.";

export class Delegation {
  readonly #store: SessionStore;
  /** Of the running tasks that this server has started or waited for. */
  readonly #approvals = new Map<string, Approvals>();

  constructor(private readonly options: DelegationOptions) {
    this.#store = new SessionStore(options.env);
  }

  async ask(
    { prompt, models, session }: { prompt: string; models?: string[]; session?: string },
    visit: Visit,
  ): Promise<Report> {
    if (session !== undefined && new Set(models).size > 1)
      throw new CursorxError("usage", "A session goes on with one model.", {
        hint: "Leave out `session`, or name one model.",
      });
    return this.#run({ prompt: [textPart(prompt)], session }, models, visit);
  }

  async review(
    { base, focus, models }: { base?: string; focus?: string; models?: string[] },
    visit: Visit,
  ): Promise<Report> {
    const { env, cwd } = this.options;
    const denies = await readDenier(env, cwd, await this.#denyRules(visit));
    const { patch, denied } = await diffProject(env, cwd, { base, isDenied: (path) => denies(path) !== undefined });
    const leftOut = denied.length > 0 && `Left out, since a rule denies reading them: ${listSome(denied)}.`;
    const report = patch
      ? await this.#run({ prompt: reviewPrompt(patch, focus), schema: REVIEW_SCHEMA }, models, visit)
      : { tasks: [], note: "There are no changes to review." };
    return { ...report, note: [report.note, leftOut].filter(Boolean).join(" ") || undefined };
  }

  async delegate(
    { prompt, model, session, worktree }: { prompt: string; model?: string; session?: string; worktree?: boolean },
    visit: Visit,
  ): Promise<Report> {
    this.#requireWritable("delegate", visit);
    const order: Order = { prompt: [textPart(prompt)], session, worktree, writes: true };
    return this.#run(order, model === undefined ? [] : [model], visit);
  }

  async wait({ session }: { session: string }, visit: Visit): Promise<Report> {
    await this.#requireOwn(session);
    return summarise([await this.#follow(session, visit)]);
  }

  async cancel({ session }: { session: string }, visit: Visit): Promise<Report> {
    await this.#requireOwn(session);
    await cancelTask(this.options.env, session);
    return summarise([await this.#report(await readTask(this.#store, session), visit)]);
  }

  async apply({ session }: { session: string }, visit: Visit): Promise<Report> {
    this.#requireWritable("apply", visit);
    await this.#requireOwn(session);
    await this.#requireAllowedFiles(session, visit);
    const { applied, conflicts } = await applySession(this.#store, session);
    if (conflicts.length > 0) {
      const files = listSome(conflicts.map(({ path }) => path));
      throw new CursorxError(
        "failed",
        `Nothing was applied, since the project has changed in the same places: ${files}.`,
        {
          hint: "`wait` gives the task's diff and its worktree, from which to merge by hand.",
        },
      );
    }
    const { diff: _diff, answer: _answer, ...task } = await this.#report(await readTask(this.#store, session), visit);
    return {
      tasks: [task],
      note: applied.length > 0 ? `Applied: ${listSome(applied)}.` : "There was nothing new to apply.",
    };
  }

  readonly keep: Keep = async (session, fileName, content) => {
    const path = join(this.#store.taskFolder(session), fileName);
    await writePrivate(path, content);
    return path;
  };

  /** Starts a task for each model, and follows them all. */
  async #run(order: Order, models: string[] = [], visit: Visit): Promise<Report> {
    const { env } = this.options;
    const saved = order.session === undefined ? undefined : await this.#requireOwn(order.session);
    const settings = await this.options.readSettings();
    const spec = await this.#specify(order, settings, visit);
    if (!spec.policy.trust && !order.worktree && !saved?.worktree) await this.#askForTrust(visit);

    const run = async (model: string | undefined): Promise<TaskReport> => {
      const name = await this.#start(order, { ...spec, asked: { ...spec.asked, model } }, settings, visit);
      const report = await this.#follow(name, visit);
      if (visit.cancelled.aborted) await cancelTask(env, name);
      return report;
    };
    if (visit.cancelled.aborted) throw new CursorxError("cancelled", "The call was cancelled.");
    const outcomes = await Promise.allSettled(models.length > 0 ? [...new Set(models)].map(run) : [run(undefined)]);
    const failure = outcomes.find((outcome) => outcome.status === "rejected");
    const report = summarise(outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? outcome.value : [])));
    return { ...report, error: failure && describeFailure(failure.reason, visit.caller) };
  }

  async #specify({ writes, worktree }: Order, { model, approve }: Settings, visit: Visit): Promise<ConversationSpec> {
    const { cwd, policy } = this.options;
    const deny = await this.#denyRules(visit);
    const trust = policy.trust || approve === "all";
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
    visit: Visit,
  ): Promise<string> {
    const { env, timeoutSeconds } = this.options;
    const approvals = new Approvals();
    const task = { spec, settings, session, prompt, schema, timeoutSeconds, host: "mcp", alone: writes };
    const hooks = writes && visit.confirm ? approvals.hooks : undefined;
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
  async #follow(name: string, visit: Visit): Promise<TaskReport> {
    const known = this.#approvals.get(name);
    const approvals = known ?? new Approvals();
    if (!known && visit.confirm) void this.#attendUntilOver(name, approvals, approvals.hooks);
    let news = "Starting";
    const tell = (): void => visit.progress(news);
    using _attending = approvals.attend(visit);
    using _heartbeat = setInterval(tell, HEARTBEAT_MS);
    const status = await waitForTask(this.options.env, name, {
      signal: visit.due,
      onStatus: ({ model, state, activity }) => ((news = `${model}: ${activity ?? state}`), tell()),
    });
    return this.#report(status, visit);
  }

  async #report(status: TaskStatus, { caller }: Visit): Promise<TaskReport> {
    const { name: session, state, model, refused, notices, error } = status;
    const worktree = (await this.#store.load(session))?.worktree?.path;
    const known = { session, model, refused, notices: notices.length > 0 ? notices : undefined, worktree };
    if (state === "waiting" || isLive(status)) {
      const activity = this.#approvals.get(session)?.pending
        ? "Waiting for the user, whom `wait` asks"
        : status.activity;
      return { ...known, state: "running", activity, files: status.files.map((path) => ({ path })) };
    }
    // A worktree's changes count together, since `apply` brings them all.
    const { files, applied } = await listChanges(this.#store, session, { lines: true, lastTurn: !worktree });
    const patch = files.length > 0 ? await diffSession(this.#store, session, { all: Boolean(worktree) }) : undefined;
    const answer = readReview(status.value) ?? { answer: status.answer || undefined };
    return {
      ...known,
      state,
      ...answer,
      files,
      applied,
      diff: patch?.bytes.toString(),
      error: error && describeFailure(error, caller),
    };
  }

  async #denyRules({ caller }: Visit): Promise<string[]> {
    const { cwd, policy } = this.options;
    return [...(policy.deny ?? []), ...((await caller.denyRules?.(cwd)) ?? [])];
  }

  async #askForTrust({ confirm }: Visit): Promise<void> {
    const { env, cwd } = this.options;
    const found = await untrustedHooks(env, cwd);
    if (!found) return;
    const question = `Trust ${found.project} from now on? Cursor would run its hooks without asking. They are in:\n\n${found.files.join("\n")}`;
    if (await confirm?.(spelledOut(question))) return rememberTrust(env, found.project);
    throw new CursorxError("untrusted", `Cursor would run this project's hooks, from ${found.files.join(" and ")}.`, {
      hint: "Only the user can trust the project: by answering yes here or in `cursorx repl`, or with `cursorx mcp --trust`.",
    });
  }

  async #requireOwn(session: string): Promise<SavedSession> {
    const saved = await this.#store.load(session);
    if (!saved) {
      throw new CursorxError("usage", `There is no session ${JSON.stringify(session)}.`, {
        hint: "Give the `session` of an earlier result. `cursorx sessions` lists this project's.",
      });
    }
    assertBelongs(session, saved, this.options.cwd);
    return saved;
  }

  #requireWritable(tool: string, { caller }: Visit): void {
    const reason = this.options.policy.readOnly ? "the server was started with --read-only" : caller.readOnly;
    if (!reason) return;
    throw new CursorxError("refused", `\`${tool}\` would change files, and ${reason}.`, {
      hint: "`ask` and `review` still work. Only the user can allow changes.",
    });
  }

  /** A command may have changed a file that no edit could, and the session may be from before the rule. */
  async #requireAllowedFiles(session: string, visit: Visit): Promise<void> {
    const { env, cwd } = this.options;
    const rules = (await this.#denyRules(visit)).map(parseRule).filter(({ tool }) => tool === "write");
    const { files } = await listChanges(this.#store, session);
    const denied = files.filter(({ path }) =>
      rules.some(({ pattern }) => coversPath(pattern, resolve(cwd, path), cwd, env)),
    );
    if (denied.length === 0) return;
    throw new CursorxError(
      "refused",
      `Nothing was applied, since a rule denies changing ${listSome(denied.map(({ path }) => path))}.`,
      {
        hint: "The user can apply it with `cursorx sessions apply`.",
      },
    );
  }
}

export function describeFailure(thrown: unknown, caller: Caller): ReportedError {
  const error = CursorxError.from(thrown);
  return reportError(caller.explain?.(error) ?? error);
}

function summarise(tasks: TaskReport[]): Report {
  if (tasks.some(({ state }) => state === "running")) return { tasks, note: STILL_RUNNING };
  const unapplied = tasks.some(({ applied }) => applied === false);
  return { tasks, note: unapplied ? "The changes are in a worktree until you call `apply`." : undefined };
}

function listSome(paths: string[]): string {
  const shown = paths.slice(0, 8).map((path) => path.slice(-120));
  return shown.join(", ") + (paths.length > shown.length ? `, and ${paths.length - shown.length} more` : "");
}
