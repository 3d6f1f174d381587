import { memoryOf } from "../support/process-table.ts";
import { knowledgeOf } from "../support/rig.ts";
import type { ModelTurn } from "../support/stand-in/stand-in.ts";
import { Ledger } from "./ledger.ts";
import type { Mishap, TurnPlan } from "./plan.ts";
import { CONVERSATIONS, type Site } from "./site.ts";
import { StagedTurn } from "./staged-turn.ts";
import { Violation } from "./violation.ts";

export interface Report {
  turns: number;
  prompts: number;
  toolCalls: number;
  /** Requests that a mishap made fail. Each was followed by one that succeeded. */
  failures: number;
  cursorProcesses: number;
  mishaps: Partial<Record<Mishap, number>>;
  /** These two are of cursorx at rest: after its first turn, and after the last. */
  descriptors: number[];
  megabytes: number[];
  restingSessions: number;
  orphanedProfiles: number;
}

/** Plays a plan on one site, in several conversations at once. */
export class Soak {
  readonly #staged = new Map<number, StagedTurn>();
  readonly #report: Report = {
    turns: 0,
    prompts: 0,
    toolCalls: 0,
    failures: 0,
    cursorProcesses: 0,
    mishaps: {},
    descriptors: [],
    megabytes: [],
    restingSessions: 0,
    orphanedProfiles: 0,
  };
  #failure: Error | undefined;

  /** No turn begins once `stop` is aborted. */
  constructor(
    private readonly site: Site,
    private readonly stop?: AbortSignal,
  ) {
    site.cli.model = (turn) => this.#model(turn);
  }

  /** Rejects with the first `Violation`. */
  async run([first, ...rest]: TurnPlan[]): Promise<Report> {
    const { site } = this;
    await site.ready;
    // A whole turn opens the descriptors that cursorx keeps for good.
    await this.#converse([{ ...first!, mishap: undefined, rounds: [1] }]);
    await this.#measure();

    await Promise.all(Array.from({ length: CONVERSATIONS }, () => this.#lane(rest)));
    if (this.#failure) throw this.#failure;
    await this.#measure();
    await site.stop();
    return {
      ...this.#report,
      restingSessions: site.leaks.restingProfiles().length,
      orphanedProfiles: site.leaks.orphans.size,
    };
  }

  async #measure(): Promise<void> {
    const { descriptors, megabytes } = this.#report;
    descriptors.push(await this.site.leaks.atRest(this.site.pid, descriptors[0]));
    megabytes.push(memoryOf(this.site.pid).now);
  }

  /** Takes one conversation after another from the `plans` that all lanes share. */
  async #lane(plans: TurnPlan[]): Promise<void> {
    while (plans.length > 0 && !this.#failure && !this.stop?.aborted) {
      const length = plans.findIndex(({ endsConversation }) => endsConversation) + 1 || plans.length;
      await this.#converse(plans.splice(0, length)).catch((error: Error) => (this.#failure ??= error));
    }
  }

  async #converse(plans: TurnPlan[]): Promise<void> {
    const [report, ledger] = [this.#report, new Ledger()];
    const converse = this.site.front.newConversation(plans[0]!.number);
    for (const plan of plans) {
      if (this.#failure) return;
      const staged = new StagedTurn(plan, this.site, ledger);
      this.#staged.set(plan.number, staged);
      await staged.host(converse).catch((error: Error) => {
        if (error instanceof Violation) error.message += `, in the turn ${JSON.stringify(plan)}`;
        throw error;
      });
      this.#staged.delete(plan.number);
      report.turns++;
      report.prompts += staged.prompts;
      report.failures += staged.failures;
      if (plan.mishap && staged.struck) report.mishaps[plan.mishap] = (report.mishaps[plan.mishap] ?? 0) + 1;
    }
    report.toolCalls += ledger.calls;
    // The stand-in's records would fill the memory of a long run.
    const { processes, turns, received } = this.site.cli;
    report.cursorProcesses += processes.length;
    processes.length = turns.length = received.length = 0;
  }

  /** The latest prompt that the model knows of says which turn it is in. */
  #model(turn: ModelTurn): Promise<void> {
    const asked = Array.from(knowledgeOf(turn).matchAll(/#ask-(\d+)/g), ([, number]) => Number(number));
    return this.#staged.get(Math.max(...asked))?.model(turn) ?? turn.say("Nobody is asking.");
  }
}
