import { CursorxError } from "../../core/errors.ts";
import type { AppliedModel, ModelRequest } from "../../core/model.ts";
import { outdated } from "../failures.ts";
import { type Aliases, type Choice, expandAlias, nameFamilies, resolveModel } from "../models/ids.ts";
import { appliedModel, fixedParameters, type Parameter, wantedValues } from "../models/parameters.ts";
import type { Connection } from "./connection.ts";
import { type ConfigOption, Configured } from "./messages.ts";

const NO_PICKER = "cannot choose a model and its options";

/** Chooses a session's model and its parameters, and believes only what Cursor confirms. */
export class AcpModelPicker {
  /** Set when the agent announces its options, which may then differ from those that were chosen. */
  mayHaveDrifted = false;
  #options: ConfigOption[] = [];
  /** The family of each value of the model option. */
  #families: string[] = [];
  /** Parameters stick to a model, so what each had at first is kept, to go back to. */
  readonly #defaults = new Map<string, Parameter[]>();

  constructor(
    private readonly connection: Connection,
    private readonly sessionId: string,
    private readonly aliases: Aliases,
    options: ConfigOption[],
  ) {
    this.#take(options);
  }

  get applied(): AppliedModel {
    const family = this.#family;
    return appliedModel(family, this.#parameters, this.#defaults.get(family));
  }

  /** Takes the options as the agent announces them. */
  adopt(options: ConfigOption[]): void {
    if (this.#take(options)) this.mayHaveDrifted = true;
  }

  /** Throws if the account lacks the model. Its options are known only once it is selected. */
  check(named: ModelRequest): void {
    const request = expandAlias(named, this.aliases);
    if (request.id !== "auto" || this.connection.isCursor) resolveModel(request, this.#families);
  }

  /** Sends nothing when nothing has to change. */
  async apply(named: ModelRequest, signal?: AbortSignal): Promise<void> {
    const request = expandAlias(named, this.aliases);
    const model = findModelOption(this.#options);
    // Another agent has no Auto, and then its own default is what was meant.
    if (request.id === "auto" && !this.#families.includes("auto") && !this.connection.isCursor) return;
    if (!model) throw outdated(NO_PICKER);

    const choice = resolveModel(request, this.#families);
    if (this.#family !== choice.family) {
      // An old build lists presets, such as `composer-2.5[fast=true]`, whose tier and options cannot be chosen.
      if (model.currentValue.endsWith("]")) throw outdated(NO_PICKER);
      await this.#set(model, model.options[this.#families.indexOf(choice.family)]!.value, signal);
    }
    await this.#tune(choice, signal);
    // A host may ask every model to be Fast, but an id that says so names a model which does not exist.
    if (choice.fast && !request.fast && !this.applied.fast) {
      throw new CursorxError("model_unavailable", `${choice.family} has no Fast tier.`, { hint: "Leave out `-fast`." });
    }
    this.mayHaveDrifted = false;
  }

  get #family(): string {
    const { options = [], currentValue = "auto" } = findModelOption(this.#options) ?? {};
    return this.#families[options.findIndex(({ value }) => value === currentValue)] ?? currentValue;
  }

  get #parameters(): Parameter[] {
    return [...fixedParameters(findModelOption(this.#options)?.currentValue ?? ""), ...readParameters(this.#options)];
  }

  /** Keeps `options`, unless they lack the model. Returns whether it did. */
  #take(options: ConfigOption[]): boolean {
    const model = findModelOption(options);
    if (!model) return false;
    this.#options = options;
    this.#families = nameFamilies(model.options);
    return true;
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
    const { connection, sessionId } = this;
    const wait = { ms: connection.limits.requestMs, task: "switch the model", signal };
    const params = {
      sessionId,
      configId: option.id,
      ...(option.isSwitch ? { type: "boolean", value: value === "true" } : { value }),
    };
    const { configOptions } = await connection.request("session/set_config_option", params, Configured, wait);
    this.#take(configOptions);
    const confirmed = this.#options.find(({ id }) => id === option.id);
    if (confirmed?.currentValue !== value) throw notApplied(confirmed ?? option, value);
  }
}

export function readParameters(options: ConfigOption[]): Parameter[] {
  const model = findModelOption(options);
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

function findModelOption(options: ConfigOption[]): ConfigOption | undefined {
  return options.find(({ id }) => id === "model") ?? options.find(({ category }) => category === "model");
}

function notApplied({ id, currentValue }: ConfigOption, value: string): CursorxError {
  return new CursorxError("model_unavailable", `Cursor was asked for ${id} ${value}, but kept ${currentValue}.`, {
    hint: "Nothing was sent. Choose another model, or run `cursor-agent update`.",
  });
}
