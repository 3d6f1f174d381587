/** Warm one-shots in several saved sessions at once, while the commands, their keeper and its Cursor are killed. */
import * as fc from "fast-check";
import type { Backend } from "../../src/core/settings.ts";
import { binary, cursorx } from "../support/binary.ts";
import { knowledgeOf, labelsIn } from "../support/rig.ts";
import { type ModelTurn, type StandIn, standIn } from "../support/stand-in/stand-in.ts";
import { Leaks } from "./leaks.ts";
import { Ledger } from "./ledger.ts";
import { CONVERSATIONS, settingsFor } from "./site.ts";
import { type Patience, unlessHung, Violation } from "./violation.ts";

export const WARM_MISHAPS = [
  "kill of the command",
  "Ctrl-C",
  "kill of the keeper",
  "kill of its Cursor",
  "stop --all",
  "drop after a call",
] as const;
type WarmMishap = (typeof WARM_MISHAPS)[number];

interface CommandPlan {
  number: number;
  mishap: WarmMishap | undefined;
  /** The mishap comes this long after the command starts. Unset, it comes while the model answers. */
  afterMs: number | undefined;
  endsSession: boolean;
}

interface RunningCommand {
  plan: CommandPlan;
  child: Bun.Subprocess;
  /** The turn that waits for the mishap. */
  stalled?: ModelTurn;
  prompts: number;
}

const MOST_ATTEMPTS = 10;

const anyCommand = fc.record({
  mishap: fc.oneof({ arbitrary: fc.constant(undefined), weight: 5 }, fc.constantFrom(...WARM_MISHAPS)),
  afterMs: fc.constantFrom(undefined, undefined, undefined, 5, 20, 50, 100),
  endsSession: fc.nat(7).map((lot) => lot === 0),
});

export async function planCommands(seed: number, count: number): Promise<CommandPlan[]> {
  const plans = await fc.sample(anyCommand, { seed, numRuns: count });
  return plans.map((plan, number) => {
    // Even a short plan has them all.
    const certain = number % 2 === 1 ? WARM_MISHAPS[(number - 1) / 2] : undefined;
    return { ...plan, number, ...(certain && { mishap: certain, afterMs: undefined }) };
  });
}

export class WarmSoak implements AsyncDisposable {
  readonly #cli: StandIn = standIn({ model: (turn) => this.#model(turn) });
  readonly #report = { turns: 0, failures: 0, mishaps: {} as Partial<Record<WarmMishap, number>> };
  readonly #running = new Map<number, RunningCommand>();
  readonly #struck = new Set<number>();
  /** The kills that may fail any command. Each is noted as it begins and as it ends. */
  #disturbances = 0;
  #underWay = 0;

  constructor(
    backend: Backend,
    private readonly patience: Patience,
    private readonly stop?: AbortSignal,
  ) {
    Object.assign(this.#cli.env, settingsFor(backend));
  }

  /** Rejects with the first `Violation`. */
  async run(plans: CommandPlan[]) {
    const lanes = await Promise.allSettled(Array.from({ length: CONVERSATIONS }, () => this.#lane(plans)));
    for (const lane of lanes) if (lane.status === "rejected") throw lane.reason;
    // Nothing stops the keeper: it must leave by itself.
    await new Leaks(this.#cli, this.patience).noneLeft();
    return { ...this.#report, cursorProcesses: this.#cli.processes.length };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await cursorx(["stop", "--all"], this.#cli);
    await this.#cli[Symbol.asyncDispose]();
  }

  /** Takes one session after another from the `plans` that all lanes share. */
  async #lane(plans: CommandPlan[]): Promise<void> {
    while (plans.length > 0 && !this.stop?.aborted) {
      const session = plans.splice(0, plans.findIndex(({ endsSession }) => endsSession) + 1 || plans.length);
      const ledger = new Ledger();
      for (const plan of session) {
        await this.#ask(plan, `soak-${session[0]!.number}`, ledger).catch((error: Error) => {
          plans.length = 0;
          throw Object.assign(error, { message: `${error.message}, in the command ${JSON.stringify(plan)}` });
        });
      }
    }
  }

  /** Runs the command again after each failure that has a cause. */
  async #ask(plan: CommandPlan, session: string, ledger: Ledger): Promise<void> {
    const argv = [await binary(), "repl", "-p", "--warm", "--final", "--session", session, ledger.ask(plan.number)];
    for (let attempt = 1; ; attempt++) {
      const [calm, disturbances, spared] = [this.#underWay === 0, this.#disturbances, this.#struck.has(plan.number)];
      await using child = Bun.spawn(argv, { env: this.#cli.env, cwd: this.#cli.workspace, stderr: "pipe" });
      const command: RunningCommand = { plan, child, prompts: 0 };
      this.#running.set(plan.number, command);
      const early =
        plan.afterMs !== undefined &&
        plan.mishap !== "drop after a call" &&
        Bun.sleep(plan.afterMs).then(() => this.#strike(command));
      // A keeper that held on to a pipe would keep these from ending.
      const ended = Promise.all([child.stdout.text(), child.stderr.text(), child.exited, early]);
      const [stdout, stderr, code] = await unlessHung(ended, this.patience, "a command");
      this.#running.delete(plan.number);
      if (command.stalled) await unlessHung(command.stalled.stall(), this.patience, "the end of its turn");
      const undisturbed = calm && this.#disturbances === disturbances;
      const dropped = plan.mishap === "drop after a call";
      if (code === 0) {
        const allowed = dropped ? 2 : 1;
        if (undisturbed && command.prompts > allowed)
          throw new Violation("wasted prompt", `${command.prompts} in place of ${allowed}`);
        this.#report.turns++;
        return ledger.checkAnswer(stdout.trimEnd());
      }
      const excused = !undisturbed || (!spared && !dropped && this.#struck.has(plan.number));
      if (!excused || attempt === MOST_ATTEMPTS) throw new Violation("failed without cause", `exit ${code}: ${stderr}`);
      this.#report.failures++;
    }
  }

  /** The latest prompt that the model knows of says which command it serves. */
  async #model(turn: ModelTurn): Promise<void> {
    const known = labelsIn(knowledgeOf(turn)).map((label) => label.slice(1));
    const number = Math.max(...known.map((label) => Number(label.split("-")[1])));
    const command = this.#running.get(number);
    if (command) command.prompts++;
    if (command?.plan.mishap === "drop after a call" && !this.#struck.has(number)) {
      await this.#strike(command);
      await turn.lints("a.ts");
      await turn.say("Half");
      return turn.fail("Error: RetriableError: [unavailable] Connection stalled");
    }
    await turn.say(`Answer ${number} `);
    if (!command?.plan.mishap || command.plan.afterMs !== undefined || this.#struck.has(number)) {
      return turn.say(`knows [${known.join(" ")}]`);
    }
    command.stalled = turn;
    await this.#strike(command);
    await turn.stall();
  }

  async #strike({ plan: { number, mishap }, child, stalled }: RunningCommand): Promise<void> {
    if (!mishap || this.#struck.has(number)) return;
    this.#struck.add(number);
    this.#report.mishaps[mishap] = (this.#report.mishaps[mishap] ?? 0) + 1;
    if (mishap === "drop after a call") return;
    if (mishap === "kill of the command" || mishap === "Ctrl-C")
      return child.kill(mishap === "Ctrl-C" ? "SIGINT" : "SIGKILL");

    this.#underWay++;
    this.#disturbances++;
    if (mishap === "stop --all") await cursorx(["stop", "--all"], this.#cli);
    else if (mishap === "kill of the keeper") await this.#killKeepers();
    else await this.#cli.kill(stalled?.pid ?? this.#cli.living()[0] ?? 0);
    // The keeper needs a moment to notice that an idle Cursor has gone.
    await Bun.sleep(250);
    this.#underWay--;
  }

  /** `ps` lists only what runs in this soak's own home. */
  async #killKeepers(): Promise<void> {
    const listed = JSON.parse((await cursorx(["ps", "--json"], this.#cli)).stdout) as { cursorxPid: number }[];
    for (const pid of new Set(listed.map(({ cursorxPid }) => cursorxPid))) {
      try {
        process.kill(pid, "SIGKILL");
      } catch {
        // Another mishap has just ended it.
      }
    }
  }
}
