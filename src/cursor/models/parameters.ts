/** A family's parameters as Cursor offers them, and the values that a choice wants them to have. */
import { CursorxError } from "../../core/errors.ts";
import { type AppliedModel, DEFAULT_CONTEXT_WINDOW, type Effort, EFFORTS, type ModelInfo } from "../../core/model.ts";
import { parseContextSize, spellModel } from "../../core/model-choices.ts";
import { type Choice, EFFORT_OPTIONS, nearestEffort, parseEffort, splitPreset } from "./ids.ts";

export interface Parameter {
  id: string;
  current: string;
  values: string[];
  /** What people see, and ACP's category. They tell what a parameter with an unknown id is for. */
  name?: string;
  valueNames?: string[];
  category?: string;
}

/** A value of the speed parameter that costs more. */
const FAST_VALUE = /^(true|on|yes|enabled|1|high|(ultra|super)?-?fast(er|est)?|priority|turbo)\b/i;
/** Preferred where a tier has several values, such as `fast` and `ultrafast`. */
const USUAL_TIER = /^(standard|normal|default|fast)$/;
/** Whether each word for a tier in brackets means Fast. */
const TIER_WORDS = new Map(Object.entries({ true: true, fast: true, false: false, standard: false }));

/** The parameters that an id such as `gpt-5.5[reasoning=medium]` spells out, each with that one value. */
export function fixedParameters(id: string): Parameter[] {
  return Object.entries(splitPreset(id).values).map(([name, value]) => ({ id: name, current: value, values: [value] }));
}

export function describeModel(id: string, name: string, parameters: Parameter[]): ModelInfo {
  const { context, effort, thinking, fast, others } = byRole(parameters);
  const options = others.map(({ id, name, values, current }) => ({ id, name: name || id, values, default: current }));
  const defaultEffort = parseEffort(effort?.current);
  return {
    id,
    name,
    contextWindow: readWindow(context),
    contextSizes: context && context.values.length > 1 ? context.values : [],
    efforts: offeredEfforts(effort),
    ...(defaultEffort && { defaultEffort }),
    thinking: thinking !== undefined && thinking.values.length > 1,
    fast: fast !== undefined && fast.values.some((value) => isFast(fast, value)),
    ...(options.length > 0 && { options }),
  };
}

/** `defaults` are the parameters as they were before anything was chosen. */
export function appliedModel(family: string, parameters: Parameter[], defaults = parameters): AppliedModel {
  const { context, effort, thinking, fast, others } = byRole(parameters);
  const runsFast = fast !== undefined && isFast(fast, fast.current);
  const changed = others.filter(({ id, current }) => defaults.some((it) => it.id === id && it.current !== current));
  return {
    id: spellModel(family, { fast: runsFast, options: currentValues(changed) }),
    family,
    effort: parseEffort(effort?.current),
    thinking: thinking && thinking.current === "true",
    fast: runsFast,
    contextWindow: readWindow(context),
    ...(others.length > 0 && { options: currentValues(others) }),
  };
}

function currentValues(parameters: Parameter[]): Record<string, string> {
  return Object.fromEntries(parameters.map(({ id, current }) => [id, current]));
}

/** The values that `choice` asks for, by parameter id. It throws rather than run at another price or size. */
export function wantedValues(choice: Choice, parameters: Parameter[]): Map<string, string> {
  const { context, effort, thinking, fast } = byRole(parameters);
  const wanted = new Map<string, string>();
  const want = (parameter: Parameter | undefined, fits: (value: string) => boolean): boolean => {
    const value = parameter?.values.find(fits);
    if (parameter && value) wanted.set(parameter.id, value);
    return value !== undefined;
  };

  want(thinking, (value) => value === String(choice.thinking));
  const level = choice.effort && nearestEffort(choice.effort, offeredEfforts(effort));
  if (level) want(effort, (value) => parseEffort(value) === level);

  const size = choice.context;
  if (size && !want(context, (value) => parseContextSize(value) === parseContextSize(size))) {
    throw new CursorxError("model_unavailable", `${choice.family} has no context size ${size}.`, {
      hint: context ? `It has ${context.values.join(" and ")}.` : "Leave the size out.",
    });
  }
  if (fast) {
    const onTier = (value: string): boolean => isFast(fast, value) === (choice.fast ?? false);
    const found = want(fast, (value) => onTier(value) && USUAL_TIER.test(value)) || want(fast, onTier);
    if (!found && !choice.fast) throw onlyFast(choice.family);
  }
  for (const [option, value] of Object.entries(choice.options ?? {})) {
    const exact = exactValue(choice.family, option, value, parameters);
    if (exact) wanted.set(...exact);
  }
  return wanted;
}

/**
 * The parameter and value that an option in brackets means. Models spell the effort and the tier in several ways, so
 * any spelling will do. It throws for one that the model lacks, unless it only asks not to be Fast.
 */
function exactValue(family: string, option: string, value: string, all: Parameter[]): [string, string] | undefined {
  const { effort, fast } = byRole(all);
  const namesTier = option === "fast" || option === "speed";
  const sameRole = EFFORT_OPTIONS.includes(option) ? effort : namesTier ? fast : undefined;
  const parameter = all.find(({ id }) => id.toLowerCase() === option) ?? sameRole;
  const wantsFast = TIER_WORDS.get(value);
  if (!parameter) {
    if (namesTier && wantsFast === false) return undefined;
    throw new CursorxError("model_unavailable", `${family} has no option ${JSON.stringify(option)}.`, {
      hint: all.length > 0 ? `Its options are: ${all.map(({ id }) => id).join(", ")}.` : "On this account it has none.",
    });
  }
  const meaning = (word: string): unknown =>
    parameter === effort ? (parseEffort(word) ?? word) : parameter.id === "context" ? parseContextSize(word) : word;
  const found = parameter.values.find((offered) => meaning(offered.toLowerCase()) === meaning(value));
  if (found !== undefined) return [parameter.id, found];
  // The tier has been settled by the choice's `fast`.
  if (parameter === fast && parameter.values.some((offered) => isFast(fast, offered) === wantsFast)) return undefined;
  throw new CursorxError("model_unavailable", `${family} has no ${parameter.id} ${JSON.stringify(value)}.`, {
    hint: `The choices are: ${parameter.values.join(", ")}.`,
  });
}

function onlyFast(family: string): CursorxError {
  return new CursorxError("model_unavailable", `This Cursor CLI offers ${family} only as Fast, which costs more.`, {
    hint: `Ask for ${family}-fast, or run \`cursor-agent update\`.`,
  });
}

type Roles = Record<"context" | "effort" | "thinking" | "fast", Parameter | undefined>;

/** Sorts the parameters into those that cursorx has a word for, and the `others`. */
function byRole(parameters: Parameter[]): Roles & { others: Parameter[] } {
  const named = (...ids: string[]): Parameter | undefined => parameters.find(({ id }) => ids.includes(id));
  const roles: Roles = {
    context: named("context"),
    effort:
      named(...EFFORT_OPTIONS) ??
      parameters.find((each) => each.category === "thought_level" && offeredEfforts(each).length > 1),
    thinking: named("thinking"),
    fast: named("fast") ?? parameters.find(isSpeed),
  };
  return { ...roles, others: parameters.filter((parameter) => !Object.values(roles).includes(parameter)) };
}

function isSpeed({ id, name, category, values, valueNames = [] }: Parameter): boolean {
  if (category === "thought_level") return false;
  return (
    /fast|speed|turbo|priority/i.test(`${id} ${name}`) ||
    [...values, ...valueNames].some((word) => /^(fast|turbo|priority)$/i.test(word))
  );
}

function isFast({ values, valueNames }: Parameter, value: string): boolean {
  return value !== "false" && [value, valueNames?.[values.indexOf(value)] ?? ""].some((word) => FAST_VALUE.test(word));
}

function readWindow(context: Parameter | undefined): number {
  return (context && parseContextSize(context.current)) || DEFAULT_CONTEXT_WINDOW;
}

function offeredEfforts(parameter: Parameter | undefined): Effort[] {
  return EFFORTS.filter((effort) => parameter?.values.some((value) => parseEffort(value) === effort));
}
