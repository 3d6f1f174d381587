import type { Installation } from "../../core/installation.ts";
import { savedModels } from "../../core/model-choices.ts";
import { piModels, withoutUnnamedExtras } from "./models.ts";
import { exactly, type ModelName, namedModels, PROVIDER } from "./named-models.ts";
import type { Pi, PiContext } from "./pi-api.ts";
import { type CursorProvider, NO_KEY } from "./provider.ts";

const PROVIDER_FIELDS = { name: "Cursor", api: "cursorx", baseUrl: "cursorx://shim", apiKey: NO_KEY };

type WantedModel = Pick<ModelName, "text" | "level">;

/** Keeps the provider registered with the models that are cached, and those that the user has named. */
export class ModelRegistration {
  readonly #named = namedModels(process.argv, process.env, process.cwd());
  #listed = "";

  constructor(
    readonly pi: Pi,
    readonly installation: Installation,
    readonly streamSimple: CursorProvider["stream"],
  ) {}

  /** Tells Pi only of a change. Returns whether the account's models are cached. */
  register({ choosing = false } = {}): boolean {
    const { pi, installation, streamSimple } = this;
    const cached = savedModels(installation.modelsFile);
    const all = piModels(cached ?? installation.fallbackModels, this.#named, cached !== undefined);
    const models = choosing ? withoutUnnamedExtras(all, this.#named) : all;
    const listed = JSON.stringify(models);
    if (listed !== this.#listed) pi.registerProvider(PROVIDER, { ...PROVIDER_FIELDS, streamSimple, models });
    this.#listed = listed;
    return cached !== undefined;
  }

  /** Where the model that the user wants is not listed, Pi opens the session with another. This lists and selects it. */
  async undoSwap(context: PiContext, starting: boolean): Promise<void> {
    if (process.argv.includes("--model")) return;
    const wanted = unlistedInSession(context) ?? (starting ? passedOverForAuto(context) : undefined);
    if (!wanted) return;
    this.#named.push(exactly(wanted.text));
    this.register();
    const model = context.modelRegistry.find(PROVIDER, wanted.text);
    if (model && (await this.pi.setModel(model)) && wanted.level) this.pi.setThinkingLevel(wanted.level);
  }
}

function unlistedInSession({ sessionManager, modelRegistry }: PiContext): WantedModel | undefined {
  const branch = sessionManager.getBranch();
  const last = branch.findLast(({ provider, message }) => provider ?? message?.provider);
  const id = last?.modelId ?? last?.message?.model;
  if (!id || (last?.provider ?? last?.message?.provider) !== PROVIDER) return undefined;
  const level = branch.findLast(({ thinkingLevel }) => thinkingLevel)?.thinkingLevel;
  return modelRegistry.find(PROVIDER, id) ? undefined : { text: id, level };
}

/** A pattern, or a name without a provider, is not listed ahead. If none of them matches, Pi falls back on Auto. */
function passedOverForAuto(context: PiContext): WantedModel | undefined {
  const { model, modelRegistry, sessionManager, cwd } = context;
  const resumed = sessionManager.getBranch().some(({ message }) => message?.provider);
  if (resumed || model?.provider !== PROVIDER || model.id !== "auto") return undefined;
  const names = namedModels(process.argv, process.env, context.isProjectTrusted?.() === false ? undefined : cwd);
  const stems = names.map((name) => ({ ...name, text: name.text.replace(/[*?]/g, "") }));
  const listed = modelRegistry.getAll().filter(({ provider }) => provider === PROVIDER);
  // Had Pi a model to go by, Auto is somebody's choice. It does not go by a default that lacks its provider.
  const usable = stems.some(({ text, ours, exact }) => (ours || !exact) && listed.some(({ id }) => id.includes(text)));
  return usable ? undefined : stems[0];
}
