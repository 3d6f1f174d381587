import type { Env } from "../core/folders.ts";
import type { Backend } from "../core/settings.ts";
import type { Cursor } from "../cursor/session.ts";
import { ENGINE_LIMITS, type EngineLimits } from "./limits.ts";
import type { PromptObserver } from "./observer.ts";
import type { SessionKeeper } from "./session-keeper.ts";

export interface EngineOptions {
  cursor: Cursor;
  env: Env;
  backend?: Backend;
  maxToolCalls?: number;
  observers?: readonly PromptObserver[];
  limits?: Partial<EngineLimits>;
}

/** A conversation that has a Cursor process or awaits one, or a spare. */
export interface RunningSession {
  id: string;
  host: string;
  cwd: string;
  model: string;
  /** `waiting` is for a free process. */
  state: "waiting" | "starting" | "answering" | "awaitingTools" | "idle" | "spare";
  /** When its process was started, in milliseconds since the epoch. */
  since: number;
  pid?: number;
}

/** What all the sessions of one cursorx process share. It starts nothing by itself, and needs no closing. */
export class Engine {
  readonly cursor: Cursor;
  readonly env: Env;
  readonly backend: Backend | undefined;
  readonly observers: readonly PromptObserver[];
  readonly limits: EngineLimits;
  /** The calls that one user message may lead to, or 0 for any number. A change counts from the next call. */
  maxToolCalls: number;
  /** Each is here for as long as it is `running`. */
  readonly keepers = new Set<SessionKeeper>();

  constructor(options: EngineOptions) {
    this.cursor = options.cursor;
    this.env = options.env;
    this.backend = options.backend;
    this.observers = options.observers ?? [];
    this.limits = { ...ENGINE_LIMITS, ...options.limits };
    this.maxToolCalls = options.maxToolCalls ?? 0;
  }

  running(): RunningSession[] {
    return [...this.keepers].flatMap(({ running }) => running ?? []);
  }

  /** Ends the turns and processes with this id, or all. Resolves, with the ids, once they are gone. */
  async stop(id?: string): Promise<string[]> {
    const chosen = [...this.keepers].filter(({ running }) => running && (id === undefined || running.id === id));
    const ids = new Set(chosen.map(({ running }) => running!.id));
    await Promise.all(chosen.map((keeper) => keeper.stop()));
    return [...ids];
  }
}
