import type { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import type { Settings } from "../core/settings.ts";
import type { Cursor } from "../cursor/session.ts";
import type { Journal } from "./journal.ts";
import type { EngineLimits } from "./limits.ts";
import type { PromptObserver, PromptOrigin } from "./observer.ts";
import { Pool, type RunningSession } from "./pool.ts";
import { Spares } from "./spares.ts";
import { SpentModels } from "./spent-models.ts";

type EngineParts = Pick<Engine, "settings" | "env" | "cursor" | "observers" | "limits" | "onSession"> & {
  journal?: Journal;
};

/** What all the sessions of one cursorx process share. It starts nothing by itself. */
export class Engine {
  settings: Settings;
  readonly env: Env;
  readonly cursor: Cursor;
  readonly observers: readonly PromptObserver[];
  readonly limits: EngineLimits;
  readonly onSession?: () => void;
  readonly pool: Pool;
  readonly spentModels: SpentModels;
  readonly spares = new Spares(this);
  readonly #journal: Journal | undefined;

  constructor({ settings, env, cursor, journal, observers, limits, onSession }: EngineParts) {
    this.settings = settings;
    this.env = env;
    this.cursor = cursor;
    this.observers = journal ? [journal, ...observers] : observers;
    this.limits = limits;
    this.onSession = onSession;
    this.pool = new Pool({ ...limits, size: settings.maxAgents, idleMs: settings.idleMinutes * 60_000 });
    this.spentModels = new SpentModels(env, settings.fallbackModels);
    this.#journal = journal;
  }

  /** Changes the budgets, from the next prompt and the next call on. */
  setBudgets({ maxPromptsPerHour, maxToolCalls }: Pick<Settings, "maxPromptsPerHour" | "maxToolCalls">): void {
    this.settings = { ...this.settings, maxPromptsPerHour, maxToolCalls };
    if (this.#journal) this.#journal.maxPromptsPerHour = maxPromptsPerHour;
  }

  /** Journals a request that failed, or was refused, before any prompt. */
  refused(origin: PromptOrigin, error: CursorxError): void {
    for (const observer of this.observers) observer.failed?.(origin, error);
  }

  /** The rows of `ps`. */
  running(): RunningSession[] {
    return [...this.pool.members].flatMap(({ running }) => running ?? []);
  }

  /** Ends the turns and processes with this id, or all. Resolves, with the ids, once they are gone. */
  async stop(id?: string): Promise<string[]> {
    const chosen = [...this.pool.members].filter(({ running }) => running && (id === undefined || running.id === id));
    const ids = new Set(chosen.map(({ running }) => running!.id));
    await Promise.all([id === undefined && this.spares.clear(), ...chosen.map((member) => member.stop())]);
    return [...ids];
  }
}
