import type { ModelTurn } from "../../contract.ts";
import { familiesOf } from "../account.ts";
import {
  FAMILIES,
  type Family,
  family as newFamily,
  isThoughtLevel,
  type Parameter,
  presetId,
  titled,
} from "../catalog.ts";
import { exitNow } from "../lifetime.ts";
import type { Run } from "../run.ts";
import { invalidParams } from "./errors.ts";

const SPEEDS = ["standard", "fast"];

/** The model of the whole process. It starts as the config's, and every change is saved there. */
export class ModelChoice {
  /** With the picker, ids are bare and parameters are options. Without it, each family has one preset. */
  picker = false;
  readonly #families: Family[];
  readonly #parameters: Record<string, Record<string, string>>;
  #family: Family;

  constructor(private readonly run: Run) {
    const { model, modelParameters } = run.profile.config();
    this.#families = familiesOverAcp(run);
    this.#parameters = modelParameters ?? {};
    this.#family = this.#find(run.flags.model?.at(-1) ?? model?.modelId) ?? this.#families[0] ?? FAMILIES[0]!;
  }

  /** An unknown `--model` is noticed only now, and ends the process. */
  startSession(): void {
    const flag = this.run.flags.model?.at(-1);
    if (flag && !this.#find(flag)) exitNow(1, `Cannot use this model: ${flag}.\n`);
    this.#save();
  }

  current(): ModelTurn["model"] {
    const options = this.#family.parameters.map(
      (parameter) => [parameter.id, this.#value(this.#family, parameter)] as const,
    );
    return { id: this.#family.id, options: Object.fromEntries(options) };
  }

  /** A change that no client asked for. */
  drift(id: string, options: Record<string, string> = {}): void {
    this.#family = this.#find(id) ?? this.#family;
    Object.assign((this.#parameters[this.#family.id] ??= {}), options);
    this.#save();
  }

  set(configId: string, value: string): void {
    const { ignoresModelChoice: ignored, speedOption } = this.run.quirks;
    if (speedOption && configId === "fast") throw invalidParams("Unknown model config option: fast");
    if (configId === speedOption) [configId, value] = ["fast", String(SPEEDS.indexOf(value) > 0)];
    if (configId === "model") {
      const family = this.#families.find((family) => this.#idOf(family) === value);
      if (!family) throw invalidParams(`Invalid model value: ${value}`);
      if (!ignored) this.#family = family;
    } else {
      const parameter = this.#family.parameters.find(({ id }) => this.picker && id === configId);
      if (!parameter) throw invalidParams(`Unknown model config option: ${configId}`);
      if (!parameter.values.includes(value)) throw invalidParams(`Invalid value for ${configId}: ${value}`);
      if (!ignored) (this.#parameters[this.#family.id] ??= {})[configId] = value;
    }
    this.#save();
  }

  models(): object {
    const availableModels = this.#rows().map(({ value, name }) => ({ modelId: value, name }));
    return { currentModelId: this.#idOf(this.#family), availableModels };
  }

  configOptions(): object[] {
    const rows = this.#rows();
    const groups = [
      { group: "cursor", name: "Cursor", options: rows.slice(0, 1) },
      { group: "others", name: "Others", options: rows.slice(1) },
    ];
    const model = select("model", "model", this.#idOf(this.#family), this.run.quirks.groupsOptions ? groups : rows);
    return [model, ...(this.picker ? this.#optionsOf(this.#family) : [])];
  }

  available(): object[] {
    return this.#families.map((family) => ({
      value: family.id,
      name: family.name,
      configOptions: this.#optionsOf(family),
    }));
  }

  #find(id: string | undefined): Family | undefined {
    return this.#families.find((family) => id && [family.id, family.listedAs, presetId(family)].includes(id));
  }

  #idOf(family: Family): string {
    return this.picker ? family.id : presetId(family);
  }

  #rows(): { value: string; name: string }[] {
    return this.#families.map((family) => ({
      value: this.#idOf(family),
      name: this.picker || family.id === "default" ? family.name : family.id,
    }));
  }

  #value(family: Family, { id, initial }: Parameter): string {
    return (this.picker ? this.#parameters[family.id]?.[id] : undefined) ?? initial;
  }

  #optionsOf(family: Family): object[] {
    const { speedOption, groupsOptions } = this.run.quirks;
    const grouped = (options: object[]) => (groupsOptions ? [{ group: "all", name: "All", options }] : options);
    return family.parameters.map((parameter) => {
      if (speedOption && parameter.id === "fast") {
        const speeds = SPEEDS.map((value) => ({ value, name: titled(value) }));
        const current = SPEEDS[Number(this.#value(family, parameter) === "true")]!;
        return select(speedOption, "model_config", current, grouped(speeds));
      }
      const switches: Record<string, string> = { false: "Off", true: titled(parameter.id) };
      const options = parameter.values.map((value) => ({ value, name: switches[value] ?? titled(value) }));
      const category = isThoughtLevel(parameter) ? "thought_level" : "model_config";
      return select(parameter.id, category, this.#value(family, parameter), grouped(options));
    });
  }

  #save(): void {
    this.run.profile.save({ model: { modelId: this.#family.id }, modelParameters: this.#parameters });
  }
}

/** `agent models` shows none of what these quirks add. */
function familiesOverAcp(run: Run): Family[] {
  const { autoSmart, moreOptions } = run.quirks;
  const smart = newFamily("auto-smart", "Auto", { optimize_for: "intelligence *balanced cost" });
  return familiesOf(run)
    .flatMap((family) =>
      family.id !== "default" || !autoSmart ? family : autoSmart === true ? smart : [family, smart],
    )
    .map((family) => {
      const more = newFamily("", "", moreOptions?.[family.id] ?? {}).parameters;
      return { ...family, parameters: [...family.parameters, ...more] };
    });
}

export function select(id: string, category: string, currentValue: string, options: object[]): object {
  return { id, name: titled(id), description: `Sets the ${id}`, category, type: "select", currentValue, options };
}
