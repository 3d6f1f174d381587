import type { Env } from "../core/folders.ts";
import type { Backend } from "../core/settings.ts";
import type { Cursor } from "../cursor/session.ts";
import { ENGINE_LIMITS, type EngineLimits } from "./limits.ts";

export interface EngineOptions {
  cursor: Cursor;
  env: Env;
  backend?: Backend;
  limits?: Partial<EngineLimits>;
}

/** What all the sessions of one cursorx process share. It starts nothing by itself, and needs no closing. */
export class Engine {
  readonly cursor: Cursor;
  readonly env: Env;
  readonly backend: Backend | undefined;
  readonly limits: EngineLimits;

  constructor(options: EngineOptions) {
    this.cursor = options.cursor;
    this.env = options.env;
    this.backend = options.backend;
    this.limits = { ...ENGINE_LIMITS, ...options.limits };
  }
}
