import type { Settings } from "../core/settings.ts";
import { Engine, type EngineOptions } from "./engine.ts";
import { Journal } from "./journal.ts";

export type Budgets = Pick<Settings, "maxPromptsPerHour" | "maxToolCalls">;

/** The engine of every front end and of the library: it writes the journal, and keeps to the budgets. */
export class JournaledEngine extends Engine {
  readonly #journal: Journal;

  /** A replay spends nothing, so it leaves no row. */
  constructor(options: EngineOptions & Budgets & { replaying?: boolean }) {
    const journal = new Journal(options.env, options.maxPromptsPerHour);
    super({ ...options, observers: [...(options.replaying ? [] : [journal]), ...(options.observers ?? [])] });
    this.#journal = journal;
  }

  setBudgets({ maxPromptsPerHour, maxToolCalls }: Budgets): void {
    this.#journal.maxPromptsPerHour = maxPromptsPerHour;
    this.maxToolCalls = maxToolCalls;
  }
}
