import { resolve } from "node:path";
import { type Env, expandHome } from "./folders.ts";
import type { ModelInfo } from "./model.ts";

/**
 * What `cursorx install` writes at the top of a host's file, as the constant `INSTALLATION`. It lets
 * the host list models at its start without starting a process.
 */
export interface Installation {
  version: string;
  /** The argv that starts this cursorx. */
  command: string[];
  /** Holds `{ models: ModelInfo[] }` from the latest discovery. It may be missing or damaged. */
  modelsFile: string;
  fallbackModels: ModelInfo[];
}

/** Holds the user's own settings, credentials and extensions for Pi. */
export function piFolder(env: Env): string {
  return resolve(expandHome(env.PI_CODING_AGENT_DIR || "~/.pi/agent", env));
}
