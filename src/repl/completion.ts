import { readdirSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import type { Conversation } from "../agent/conversation.ts";
import type { ConversationContext } from "../agent/open-conversation.ts";
import { MODES } from "../agent/options.ts";
import type { Env } from "../core/folders.ts";
import { listChoices } from "../core/model-choices.ts";
import type { ModelInfo } from "../core/model.ts";
import { oneLine } from "../core/printable.ts";
import { APPROVALS } from "../core/settings.ts";
import type { ModelsOptions } from "../cursor/session.ts";
import { resolveTyped } from "./input/mentions.ts";
import type { Completions } from "./input/line-editor.ts";
import { literal } from "./input/paste.ts";
import { SLASH_COMMANDS } from "./slash-commands.ts";

/** Matches a path up to its last separator. On Windows that can be a backslash, unless it escapes a space. */
const FOLDER = sep === "/" ? /^.*\// : /^.*(?:\/|\\(?! ))/;

export interface Vocabulary {
  /** Each command, with the values that it takes. A command without a list takes a path. */
  commands: Record<string, readonly string[] | undefined>;
  cwd: string;
  env: Env;
}

/** What Tab can complete in this workspace. It can be brought up to date while a line is being edited. */
export class WorkspaceVocabulary {
  readonly #commands: Vocabulary["commands"] = {
    ...Object.fromEntries(Object.entries(SLASH_COMMANDS).map(([name, { flags = [] }]) => [name, flags])),
    mode: MODES,
    approve: APPROVALS,
    export: undefined,
  };

  constructor(
    private readonly context: ConversationContext,
    private readonly env: Env,
  ) {}

  /** Adds the commands that Cursor has announced, and takes paths from where it works. */
  within({ applied, workspace }: Conversation): Vocabulary {
    const theirs = Object.fromEntries((applied?.commands ?? []).map(({ name }) => [oneLine(name), undefined]));
    return { commands: { ...theirs, ...this.#commands }, cwd: workspace, env: this.env };
  }

  async learnSessions(): Promise<void> {
    this.#commands.resume = await this.context.store.names();
  }

  async learnModels(options: ModelsOptions): Promise<void> {
    const { models } = await this.context.engine.cursor.models(options);
    this.#commands.model = modelIds(models);
  }
}

/** The id of every family, at each size and tier. */
export function modelIds(models: ModelInfo[]): string[] {
  return models.flatMap(listChoices).map(({ id }) => id);
}

/** Completes a command, its value, or a path with or without an `@`. */
export function complete(before: string, { commands, cwd, env }: Vocabulary): Completions {
  const [, name = "", value] = /^\/(\S*)(?: +(.*))?$/.exec(before) ?? [];
  const among = (word: string, all: readonly string[]): Completions => ({
    word,
    candidates: all.filter((candidate) => candidate.startsWith(word)),
  });
  if (value !== undefined && Object.hasOwn(commands, name) && commands[name]) return among(value, commands[name]);
  if (/^\/[^\s/]*$/.test(before)) {
    const names = Object.keys(commands).map((command) => `/${command}`);
    const matches = among(before, names);
    if (matches.candidates.length === 1) return { word: before, candidates: [`${matches.candidates[0]} `] };
    if (matches.candidates.length > 0) return matches;
  }

  const lastLine = literal(before.slice(before.lastIndexOf("\n") + 1));
  const lastWord = lastLine.split(/(?<!\\)\s/).at(-1)!;
  const path = lastWord.replace(/^(?:[^/\\]*?@)/, "");
  const cut = FOLDER.exec(path)?.[0].length ?? 0;
  const folder = path.slice(0, cut).replaceAll("\\ ", " ");
  const word = path.slice(cut);
  const entries = listTypedNames(resolveTyped(folder, cwd, env)).filter((entry) => word || !entry.startsWith("."));
  return among(word, entries);
}

/** Lists a folder's entries as they would be typed: with spaces escaped, and a slash after a folder. */
function listTypedNames(folder: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true })
      .filter(({ name }) => !/\p{Cc}/u.test(name))
      .map((entry) => {
        const target = entry.isSymbolicLink() ? statSync(join(folder, entry.name), { throwIfNoEntry: false }) : entry;
        return entry.name.replaceAll(" ", "\\ ") + (target?.isDirectory() ? "/" : "");
      })
      .sort();
  } catch {
    // What has been typed so far need not be a folder that can be read.
    return [];
  }
}
