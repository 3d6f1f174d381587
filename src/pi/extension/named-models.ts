/** Pi looks up the models that a user has named before it tells an extension of them, so they are read at the source. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { piFolder } from "../../core/installation.ts";

export const PROVIDER = "cursor";

/** A model's id, or part of one, without its provider and thinking level. Unless `exact`, it is in lower case. */
export interface ModelName {
  text: string;
  /** False when it names no provider, and so may be meant for another. */
  ours: boolean;
  /** Pi does not complete it, and runs another model without a word unless exactly this is listed. */
  exact?: boolean;
}

/** Those on Pi's command line, and in its own and the project's settings. */
export function namedModels(argv: string[], env: NodeJS.ProcessEnv, cwd: string): ModelName[] {
  const flag = (name: string): string | undefined => argv.findLast((_, index) => argv[index - 1] === name);
  const { defaultProvider, defaultModel, enabledModels } = {
    ...settingsIn(piFolder(env)),
    ...settingsIn(join(cwd, ".pi")),
  };
  const scope: unknown[] = flag("--models")?.split(",") ?? [enabledModels].flat();
  return [
    ...nameOf(flag("--model"), flag("--provider")),
    ...(defaultProvider === PROVIDER && typeof defaultModel === "string" && defaultModel
      ? [exactly(defaultModel)]
      : []),
    ...scope.flatMap((pattern) => nameOf(pattern)),
  ];
}

export function exactly(id: string): ModelName {
  return { text: id, ours: true, exact: true };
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
