/** Tasks in several saved sessions at once, while they, their Cursor and their followers are stopped and killed. */
import * as fc from "fast-check";
import { SessionStore } from "../../src/agent/session-store.ts";
import type { Backend } from "../../src/core/settings.ts";
import { isLive, readTask } from "../../src/tasks/status.ts";
import { binary, cursorx, type Outcome } from "../support/binary.ts";
import { knowledgeOf, labelsIn } from "../support/rig.ts";
import { type ModelTurn, type StandIn, standIn } from "../support/stand-in/stand-in.ts";
import { Leaks } from "./leaks.ts";
import { Ledger } from "./ledger.ts";
import { CONVERSATIONS, settingsFor } from "./site.ts";
import { type Patience, unlessHung, Violation } from "./violation.ts";

/** Each with the states that it may leave. An early one may also come too late to matter. */
const STATES_AFTER = {
  stop: ["cancelled"],
  "kill of the task": ["unfinished"],
  "SIGTERM to the task": ["cancelled"],
  "kill of its Cursor": ["failed", "completed"],
  "kill of a follower": ["completed"],
} as const;
type TaskMishap = keyof typeof STATES_AFTER;
export const TASK_MISHAPS = Object.keys(STATES_AFTER) as TaskMishap[];

interface TaskPlan {
  number: number;
  mishap: TaskMishap | undefined;
  /** The mishap comes this long after the task is accepted. Unset, it comes while the model answers. */
  afterMs: number | undefined;
  endsSession: boolean;
}

interface RunningTask {
  prompts: number;
  /** Is told of the model's turn, which then stalls until it resolves. */
  whileAnswering?: (turn: ModelTurn) => Promise<void>;
}

const anyTask = fc.record({
  mishap: fc.oneof({ arbitrary: fc.constant(undefined), weight: 2 }, fc.constantFrom(...TASK_MISHAPS)),
  afterMs: fc.constantFrom(undefined, undefined, 0, 20, 100, 300),
  endsSession: fc.nat(5).map((lot) => lot === 0),
});

export async function planTasks(seed: number, count: number): Promise<TaskPlan[]> {
  const plans = await fc.sample(anyTask, { seed, numRuns: count });
  // Even a short plan has them all.
  return plans.map((plan, number) => ({
    ...plan,
    number,
    ...(TASK_MISHAPS[number] && { mishap: TASK_MISHAPS[number], afterMs: undefined }),
  }));
}

export class TaskSoak implements AsyncDisposable {
  readonly #cli: StandIn = standIn({ model: (turn) => this.#model(turn) });
  readonly #report = { turns: 0, mishaps: {} as Partial<Record<TaskMishap, number>> };
  readonly #running = new Map<number, RunningTask>();

  constructor(
    backend: Backend,
    private readonly patience: Patience,
    private readonly stop?: AbortSignal,
  ) {
    Object.assign(this.#cli.env, settingsFor(backend));
  }

  /** Rejects with the first `Violation`. */
  async run(plans: TaskPlan[]) {
    const lanes = await Promise.allSettled(Array.from({ length: CONVERSATIONS }, () => this.#lane(plans)));
    for (const lane of lanes) if (lane.status === "rejected") throw lane.reason;
    await new Leaks(this.#cli, this.patience).noneLeft();
    const { stdout } = await this.#cursorx("sessions", "--json");
    const stale = (JSON.parse(stdout) as { state: string }[]).filter(({ state }) => state !== "completed");
    if (stale.length > 0) throw new Violation("stale state", JSON.stringify(stale));
    return { ...this.#report, cursorProcesses: this.#cli.processes.length };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await cursorx(["stop", "--all"], this.#cli);
    await this.#cli[Symbol.asyncDispose]();
  }

  /** Takes one session after another from the `plans` that all lanes share. A task that a mishap ended is run again. */
  async #lane(plans: TaskPlan[]): Promise<void> {
    while (plans.length > 0 && !this.stop?.aborted) {
      const session = plans.splice(0, plans.findIndex(({ endsSession }) => endsSession) + 1 || plans.length);
      const [name, ledger] = [`soak-${session[0]!.number}`, new Ledger()];
      for (const plan of session) {
        try {
          if (!(await this.#attempt(plan, name, ledger)))
            await this.#attempt({ ...plan, mishap: undefined }, name, ledger);
          this.#report.turns++;
        } catch (error) {
          plans.length = 0;
          throw new Error(`${String(error)}, in the task ${JSON.stringify(plan)}`, { cause: error });
        }
      }
    }
  }

  /** Returns whether the task completed. */
  async #attempt({ number, mishap, afterMs }: TaskPlan, name: string, ledger: Ledger): Promise<boolean> {
    const task: RunningTask = { prompts: 0 };
    const answering = Promise.withResolvers<ModelTurn>();
    const struck = Promise.withResolvers<void>();
    if (mishap && afterMs === undefined) task.whileAnswering = (turn) => (answering.resolve(turn), struck.promise);
    this.#running.set(number, task);
    const started = await this.#cursorx("-p", "--detach", "--session", name, ledger.ask(number));
    if (started.stdout !== `${name}\n`) throw new Violation("failed without cause", started.stderr);

    await using follower = Bun.spawn([await binary(), "sessions", "wait", "--json", name], { env: this.#cli.env });
    const events = follower.stdout.text();
    if (mishap) {
      if (afterMs !== undefined) await Bun.sleep(afterMs);
      const turn = task.whileAnswering && (await unlessHung(answering.promise, this.patience, "a task's start"));
      await this.#strike(mishap, name, follower, turn);
      // A turn that was told to end must not complete first.
      if (turn && mishap !== "kill of a follower") await unlessHung(turn.stall(), this.patience, "the end of its turn");
      struck.resolve();
    }

    const waited = await this.#cursorx("sessions", "wait", name);
    const status = await readTask(new SessionStore(this.#cli.env), name);
    const possible: readonly string[] = [
      ...(mishap ? STATES_AFTER[mishap] : []),
      ...(task.whileAnswering ? [] : ["completed"]),
    ];
    if (
      isLive(status) ||
      !possible.includes(status.state) ||
      (waited.exitCode === 0) !== (status.state === "completed")
    ) {
      throw new Violation("stale state", `${status.state}, and exit ${waited.exitCode}: ${waited.stderr}`);
    }
    const last = (await unlessHung(events, this.patience, "a follower")).trimEnd().split("\n").at(-1)!;
    if (mishap !== "kill of a follower" && !/"type":"(done|error)"/.test(last))
      throw new Violation("lost", `a follower's last line was ${last}`);
    if (status.state !== "completed") return false;
    if (!mishap && task.prompts > 1) throw new Violation("wasted prompt", `${task.prompts} in place of 1`);
    ledger.checkAnswer(waited.stdout.trimEnd());
    return true;
  }

  /** The latest prompt that the model knows of says which task it serves. */
  async #model(turn: ModelTurn): Promise<void> {
    const known = labelsIn(knowledgeOf(turn)).map((label) => label.slice(1));
    const number = Math.max(...known.map((label) => Number(label.split("-")[1])));
    const task = this.#running.get(number)!;
    await turn.say(`Answer ${number} `);
    if (++task.prompts === 1) await task.whileAnswering?.(turn);
    await turn.say(`knows [${known.join(" ")}]`);
  }

  /** `ps` lists only what runs in this soak's own home, and the stand-in kills only its own processes. */
  async #strike(mishap: TaskMishap, name: string, follower: Bun.Subprocess, turn?: ModelTurn): Promise<void> {
    this.#report.mishaps[mishap] = (this.#report.mishaps[mishap] ?? 0) + 1;
    if (mishap === "kill of a follower") return follower.kill("SIGKILL");
    if (mishap === "stop") return void (await this.#cursorx("stop", name));
    const rows = JSON.parse((await this.#cursorx("ps", "--json")).stdout) as {
      id: string;
      pid?: number;
      cursorxPid: number;
    }[];
    const row = rows.find(({ id }) => id === name);
    if (mishap === "kill of its Cursor") return this.#cli.kill(turn?.pid ?? row?.pid ?? 0);
    try {
      if (row) process.kill(row.cursorxPid, mishap === "kill of the task" ? "SIGKILL" : "SIGTERM");
    } catch {
      // The task has just ended.
    }
  }

  #cursorx(...args: string[]): Promise<Outcome> {
    return unlessHung(cursorx(args, { env: this.#cli.env, cwd: this.#cli.workspace }), this.patience, args.join(" "));
  }
}
