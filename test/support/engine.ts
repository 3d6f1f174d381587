import type { Env } from "../../src/core/folders.ts";
import { loadSettings, type Settings } from "../../src/core/settings.ts";
import { createEngine, type EngineOptions } from "../../src/engine/create-engine.ts";
import type { Engine } from "../../src/engine/engine.ts";
import { UNHURRIED } from "./waiting.ts";

const DEFAULTS = await loadSettings({ XDG_CONFIG_HOME: "/nonexistent", HOME: "/nonexistent" });

/** An engine on the stand-in, with the default settings and no journal. */
export function engineOn(
  { env }: { env: Env },
  settings: Partial<Settings> = {},
  options: Partial<EngineOptions> = {},
): Engine {
  return createEngine(
    { ...DEFAULTS, ...settings },
    { env, journal: false, ...options, limits: { ...UNHURRIED, ...options.limits } },
  );
}
