/** Pi looks up the models that a user has named before it tells an extension of them, so they are read at the source. */
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

export const PROVIDER = "cursor";

/** A model's id, or part of one, in lower case and without its provider and thinking level. */
export interface ModelName {
  text: string;
  /** False when it names no provider, and so may be meant for another. */
  ours: boolean;
}

/** Those on Pi's command line, and in its own and the project's settings. */
export function namedModels(argv: string[], env: NodeJS.ProcessEnv, cwd: string): ModelName[] {
  const flag = (name: string): string | undefined => argv.findLast((_, index) => argv[index - 1] === name);
  const agentFolder = (env.PI_CODING_AGENT_DIR || "~/.pi/agent").replace(/^~(?=$|[\\/])/, () => homedir());
  const settings = { ...settingsIn(agentFolder), ...settingsIn(join(cwd, ".pi")) };
  const scope: unknown[] = flag("--models")?.split(",") ?? [settings.enabledModels].flat();
  return [
    ...nameOf(flag("--model"), flag("--provider")),
    ...nameOf(settings.defaultModel, settings.defaultProvider),
    ...scope.flatMap((pattern) => nameOf(pattern)),
  ];
}

function nameOf(pattern: unknown, defaultProvider?: unknown): ModelName[] {
  if (typeof pattern !== "string") return [];
  const [, provider = defaultProvider, text] = /^(?:([^/]*)\/)?([^:]+)/.exec(pattern.trim().toLowerCase()) ?? [];
  return text && (provider ?? PROVIDER) === PROVIDER ? [{ text, ours: provider === PROVIDER }] : [];
}

function settingsIn(folder: string): Record<string, unknown> {
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(join(folder, "settings.json")))) as Record<string, unknown>;
  } catch {
    // The file is Pi's, and so is the complaint about it.
    return {};
  }
}
