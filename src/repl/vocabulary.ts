import { APPROVALS, MODES } from "../agent/options.ts";
import type { Env } from "../core/folders.ts";
import { choicesOf } from "../core/model-choices.ts";
import type { ModelInfo } from "../core/model.ts";
import type { ModelsOptions } from "../cursor/session.ts";
import type { Vocabulary } from "./completion.ts";
import { oneLine } from "./display/style.ts";
import { SLASH_COMMANDS } from "./slash-commands.ts";
import type { Workspace } from "./workspace.ts";

/** What Tab can complete in this workspace. It can be brought up to date while a line is being edited. */
export class WorkspaceVocabulary {
  readonly #env: Env;
  readonly #commands: Vocabulary["commands"] = {
    ...Object.fromEntries(Object.keys(SLASH_COMMANDS).map((name) => [name, []])),
    mode: MODES,
    approve: APPROVALS,
    export: undefined,
  };
  readonly #workspace: Workspace;

  constructor(workspace: Workspace, env: Env) {
    this.#workspace = workspace;
    this.#env = env;
  }

  /** Together with the commands that Cursor has announced. */
  with(announced: readonly { name: string }[]): Vocabulary {
    const theirs = Object.fromEntries(announced.map(({ name }) => [oneLine(name), undefined]));
    return { commands: { ...theirs, ...this.#commands }, cwd: this.#workspace.spec.cwd, env: this.#env };
  }

  async learnSessions(): Promise<void> {
    this.#commands.resume = await this.#workspace.store.names();
  }

  async learnModels(options: ModelsOptions): Promise<void> {
    const { models } = await this.#workspace.engine.cursor.models(options);
    this.#commands.model = modelIds(models);
  }
}

/** Every family, at each size and tier. */
export function modelIds(models: ModelInfo[]): string[] {
  return models.flatMap(choicesOf).flatMap(({ standard, fast }) => (fast ? [standard.id, fast.id] : [standard.id]));
}
