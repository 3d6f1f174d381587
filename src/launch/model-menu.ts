import { listChoices, parseContextSize, spellModel } from "../core/model-choices.ts";
import type { Effort, ModelInfo } from "../core/model.ts";
import {
  type Aliases,
  type Choice,
  EFFORT_OPTIONS,
  expandAlias,
  findModel,
  parseEffort,
} from "../cursor/models/ids.ts";

/** What a name selects. */
export interface LaunchModel {
  /** The name as the user gave it. */
  name: string;
  /** The family, with its tier, options and size, as the programs' pickers spell it. Where that misleads, `fullId`. */
  id: string;
  /** The id with the name's effort and thinking, for a program that cannot be given those separately. */
  fullId: string;
  /** What the name says, else what the user last chose for this model. */
  effort?: Effort;
  /** The effort that Cursor uses when none is given. */
  defaultEffort?: Effort;
  contextWindow: number;
}

/** The account's models, as one run offers them. */
export class ModelMenu {
  constructor(
    readonly families: readonly ModelInfo[],
    readonly aliases: Aliases = {},
    /** What the user last chose, by `LaunchModel.id`. */
    private readonly efforts: Readonly<Record<string, Effort>> = {},
  ) {}

  /** What a picker offers. It leaves out an id that a broken alias hides. */
  get listed(): { label: string; model: LaunchModel }[] {
    return this.families.flatMap(listChoices).flatMap(({ id, name: label }) => {
      const model = this.find(id);
      return model ? { label, model } : [];
    });
  }

  /** Throws `model_unavailable`. */
  require(name: string): LaunchModel {
    const { family, choice, contextWindow } = findModel({ id: name }, this.families, this.aliases);
    const size =
      choice.context && parseContextSize(choice.context) !== family.contextWindow ? choice.context : undefined;
    const tier = { fast: choice.fast, options: omitSpelledOptions(choice, family), size };
    // In an id that has an effort, the lack of `-thinking` switches it off. An effort that is sent apart switches it on.
    const thinking = family.thinking && (choice.thinking ?? choice.effort !== undefined);
    const switchedOff = family.thinking && choice.thinking === false;
    const short = spellModel(family.id, tier);
    const full = spellModel(family.id, { ...tier, effort: choice.effort, thinking });
    // An alias may give either spelling another meaning.
    const isAlias = (id: string): boolean => Boolean(expandAlias({ id }, this.aliases).alias);
    const fullId = isAlias(full) ? name : full;
    const id = isAlias(short) || (switchedOff && choice.effort) ? fullId : short;
    const effort = choice.effort ?? (switchedOff ? "none" : this.efforts[id]);
    return { name, id, fullId, effort, defaultEffort: family.defaultEffort, contextWindow };
  }

  /** Looks up a name that need not be Cursor's, such as one from a program's own settings. */
  find(name: unknown): LaunchModel | undefined {
    try {
      return typeof name === "string" ? this.require(name) : undefined;
    } catch {
      return undefined;
    }
  }
}

/** Leaves out the options in brackets that an id has words for, since a program knows only the ids of its picker. */
function omitSpelledOptions({ options = {} }: Choice, family: ModelInfo): Record<string, string> {
  const isSpelled = (option: string, value: string): boolean => {
    if (EFFORT_OPTIONS.includes(option)) return family.efforts.some((effort) => effort === parseEffort(value));
    if (option === "context") return family.contextSizes.includes(value);
    return (option === "fast" || option === "thinking") && family[option] && /^(?:true|false)$/.test(value);
  };
  return Object.fromEntries(Object.entries(options).filter(([option, value]) => !isSpelled(option, value)));
}
