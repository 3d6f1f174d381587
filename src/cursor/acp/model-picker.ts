import { CursorxError } from "../../core/errors.ts";
import type { AppliedModel, ModelInfo, ModelRequest } from "../../core/model.ts";
import { type Choice, familyOf, resolveModel, splitPreset } from "../models/ids.ts";
import { appliedModel, describeModel, type Parameter, presetParameters, wantedValues } from "../models/parameters.ts";
import type { Connection } from "./connection.ts";
import { Acknowledged, type ConfigOption, Configured, type OpenedSession } from "./messages.ts";

/** Chooses a session's model and its parameters, and believes only what Cursor confirms. */
export class AcpModelPicker {
  /** Set when the agent announces its options, which may then differ from those that were chosen. */
  mayHaveDrifted = false;
  readonly #connection: Connection;
  readonly #sessionId: string;
  /** Builds from before config options list `models`, and switch with `session/set_model`. */
  readonly #legacy: boolean;
  #options: ConfigOption[];
  /** Parameters stick to a model, so what each had at first is kept, to go back to. */
  readonly #defaults = new Map<string, Parameter[]>();

  constructor(connection: Connection, sessionId: string, { configOptions, models }: OpenedSession) {
    this.#connection = connection;
    this.#sessionId = sessionId;
    this.#legacy = !modelOptionIn(configOptions);
    this.#options = this.#legacy ? [asOption(models)] : configOptions;
  }

  get applied(): AppliedModel {
    return appliedModel(familyOfValue(this.#model.currentValue), this.#parameters);
  }

  /** What can be told of the models without selecting each. */
  get offered(): ModelInfo[] {
    return this.#model.options.map(({ value, name }) =>
      describeModel(familyOfValue(value), name || value, presetParameters(value)),
    );
  }

  /** Takes the options as the agent announces them. */
  adopt(options: ConfigOption[]): void {
    if (this.#legacy || !modelOptionIn(options)) return;
    this.#options = options;
    this.mayHaveDrifted = true;
  }

  /** Sends nothing when nothing has to change. */
  async apply(request: ModelRequest, signal?: AbortSignal): Promise<void> {
    const families = this.#model.options.map(({ value }) => familyOfValue(value));
    // Another agent has no Auto, and then its own default is what was meant.
    if (request.id === "auto" && !families.includes("auto") && !this.#connection.isCursor) return;

    const choice = resolveModel(request, families);
    if (this.applied.family !== choice.family) {
      await this.#set(this.#model, this.#model.options[families.indexOf(choice.family)]!.value, signal);
    }
    await this.#tune(choice, signal);
    this.mayHaveDrifted = false;
  }

  get #model(): ConfigOption {
    return modelOptionIn(this.#options)!;
  }

  get #parameters(): Parameter[] {
    return [...presetParameters(this.#model.currentValue), ...parametersOf(this.#options)];
  }

  /** One parameter can change what the others offer, so each step starts from Cursor's latest answer. */
  async #tune(choice: Choice, signal?: AbortSignal): Promise<void> {
    const defaults = this.#defaults.get(choice.family) ?? this.#parameters;
    this.#defaults.set(choice.family, defaults);
    for (let stepsLeft = 2 * this.#options.length; ; stepsLeft--) {
      const change = this.#nextChange(choice, defaults);
      if (!change) return;
      if (stepsLeft === 0) throw notApplied(change.option, change.value);
      await this.#set(change.option, change.value, signal);
    }
  }

  /** The first option that offers the wanted value, or else its default, and is not yet at it. */
  #nextChange(choice: Choice, defaults: Parameter[]): { option: ConfigOption; value: string } | undefined {
    const wanted = wantedValues(choice, this.#parameters);
    for (const option of this.#options) {
      const target = wanted.get(option.id) ?? defaults.find(({ id }) => id === option.id)?.current;
      const offered = option.options.find(({ value }) => value === target);
      if (offered && offered.value !== option.currentValue) return { option, value: offered.value };
    }
    return undefined;
  }

  async #set(option: ConfigOption, value: string, signal?: AbortSignal): Promise<void> {
    const connection = this.#connection;
    const sessionId = this.#sessionId;
    const wait = { ms: connection.limits.requestMs, task: "switch the model", signal };
    if (this.#legacy) {
      await connection.request("session/set_model", { sessionId, modelId: value }, Acknowledged, wait);
      this.#options = [{ ...option, currentValue: value }];
      return;
    }
    const params = {
      sessionId,
      configId: option.id,
      ...(option.isSwitch ? { type: "boolean", value: value === "true" } : { value }),
    };
    const { configOptions } = await connection.request("session/set_config_option", params, Configured, wait);
    if (modelOptionIn(configOptions)) this.#options = configOptions;
    const confirmed = this.#options.find(({ id }) => id === option.id);
    if (confirmed?.currentValue !== value) throw notApplied(confirmed ?? option, value);
  }
}

export function familyOfValue(value: string): string {
  return familyOf(splitPreset(value).name);
}

export function parametersOf(options: ConfigOption[]): Parameter[] {
  const model = modelOptionIn(options);
  return options
    .filter((option) => option !== model && !isModeOption(option))
    .map(({ id, name, category, currentValue, options }) => ({
      id,
      name,
      category,
      current: currentValue,
      values: options.map(({ value }) => value),
      valueNames: options.map((option) => option.name),
    }));
}

export function isModeOption({ id, category }: ConfigOption): boolean {
  return id === "mode" || category === "mode";
}

function modelOptionIn(options: ConfigOption[]): ConfigOption | undefined {
  return options.find(({ id }) => id === "model") ?? options.find(({ category }) => category === "model");
}

/** An older build's list of models, in the form that newer ones give it. */
function asOption(models: OpenedSession["models"]): ConfigOption {
  return {
    id: "model",
    name: "",
    category: "model",
    isSwitch: false,
    currentValue: models?.currentModelId ?? "default",
    options: models?.availableModels.map(({ modelId, name }) => ({ value: modelId, name })) ?? [],
  };
}

function notApplied({ id, currentValue }: ConfigOption, value: string): CursorxError {
  return new CursorxError("model_unavailable", `Cursor was asked for ${id} ${value}, but kept ${currentValue}.`, {
    hint: "Nothing was sent. Choose another model, or run `cursor-agent update`.",
  });
}
