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
  /** The thinking level that followed it. */
  level?: string;
}

/** Those on Pi's command line, and in its own settings and the `project`'s, in the order in which Pi tries them. */
export function namedModels(argv: string[], env: NodeJS.ProcessEnv, project?: string): ModelName[] {
  const flag = (name: string): string | undefined => argv.findLast((_, index) => argv[index - 1] === name);
  const own = readPiSettings(piFolder(env));
  // Pi reads a project's settings only if it trusts the project, so the user's own may still be the ones that count.
  const candidates = project ? [{ ...own, ...readPiSettings(join(project, ".pi")) }, own] : [own];
  const inSettings = candidates.flatMap(({ defaultProvider, defaultModel, enabledModels }) => {
    const scope: unknown[] = flag("--models")?.split(",") ?? [enabledModels].flat();
    const preferred = parseModelName(defaultModel, defaultProvider).map(({ ours }) => ({
      ...exactly(String(defaultModel)),
      ours,
    }));
    return [...scope.flatMap((pattern) => parseModelName(pattern)), ...preferred];
  });
  return [...parseModelName(flag("--model"), flag("--provider")), ...inSettings];
}

export function exactly(id: string): ModelName {
  return { text: id, ours: true, exact: true };
}

function parseModelName(pattern: unknown, defaultProvider?: unknown): ModelName[] {
  if (typeof pattern !== "string") return [];
  const [, prefix, text, level] = /^(?:([^/]*)\/)?([^:]+):?(.+)?/.exec(pattern.trim().toLowerCase()) ?? [];
  const provider = prefix ?? (typeof defaultProvider === "string" ? defaultProvider.toLowerCase() : undefined);
  return text && (provider ?? PROVIDER) === PROVIDER ? [{ text, ours: provider === PROVIDER, level }] : [];
}

function readPiSettings(folder: string): Record<string, unknown> {
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(join(folder, "settings.json")))) as Record<string, unknown>;
  } catch {
    // The file is Pi's, and so is the complaint about it.
    return {};
  }
}
