import type { Env } from "../core/folders.ts";
import type { Settings } from "../core/settings.ts";
import { createCursor, type CursorOptions } from "../cursor/cursor.ts";
import type { Limits } from "../cursor/limits.ts";
import { Engine } from "./engine.ts";
import { Journal } from "./journal.ts";
import { ENGINE_LIMITS, type EngineLimits } from "./limits.ts";
import type { PromptObserver } from "./observer.ts";

export interface EngineOptions {
  env: Env;
  /** Overrides what the settings tell the driver, as a replay does. */
  driver?: Partial<CursorOptions>;
  /** `false` leaves no rows and keeps no hourly budget, for an engine that spends nothing. */
  journal?: boolean;
  observers?: readonly PromptObserver[];
  limits?: Partial<Limits & EngineLimits>;
  /** Called whenever a session is wanted, before it waits or starts. */
  onSession?: () => void;
}

/** The one place where settings become an engine. It starts nothing. */
export function createEngine(settings: Settings, options: EngineOptions): Engine {
  const { env, driver, journal = true, observers = [], limits, onSession } = options;
  return new Engine({
    settings,
    env,
    cursor: createCursor({ ...settings, env, limits, ...driver }),
    journal: journal ? new Journal(env, settings.maxPromptsPerHour) : undefined,
    observers,
    limits: { ...ENGINE_LIMITS, ...limits },
    onSession,
  });
}
