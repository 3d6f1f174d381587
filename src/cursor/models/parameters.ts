/** A family's parameters as Cursor offers them, and the values that a choice wants them to have. */
import { CursorxError } from "../../core/errors.ts";
import { type AppliedModel, DEFAULT_CONTEXT_WINDOW, type Effort, EFFORTS, type ModelInfo } from "../../core/model.ts";
import { tokensOf } from "../../core/model-choices.ts";
import { type Choice, EFFORT_OPTIONS, effortOf, nearestEffort, splitPreset } from "./ids.ts";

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

/** A preset such as `gpt-5.5[reasoning=medium]` is a family whose parameters have one value each. */
export function presetParameters(id: string): Parameter[] {
  return Object.entries(splitPreset(id).values).map(([name, value]) => ({ id: name, current: value, values: [value] }));
}

export function describeModel(id: string, name: string, parameters: Parameter[]): ModelInfo {
  const { context, effort, thinking, fast } = byRole(parameters);
  // A preset that is always Fast is listed under the id that asks for that.
  const alwaysFast = fast?.values.length && fast.values.every((value) => isFast(fast, value));
  return {
    id: alwaysFast ? `${id}-fast` : id,
    name: alwaysFast ? `${name} Fast` : name,
    contextWindow: windowOf(context),
    contextSizes: context && context.values.length > 1 ? context.values : [],
    efforts: effortsOf(effort),
    thinking: thinking !== undefined && thinking.values.length > 1,
    fast: !alwaysFast && fast !== undefined && fast.values.some((value) => isFast(fast, value)),
  };
}

export function appliedModel(family: string, parameters: Parameter[]): AppliedModel {
  const { context, effort, thinking, fast } = byRole(parameters);
  const runsFast = fast !== undefined && isFast(fast, fast.current);
  return {
    id: runsFast ? `${family}-fast` : family,
    family,
    effort: effortOf(effort?.current),
    thinking: thinking && thinking.current === "true",
    fast: runsFast,
    contextWindow: windowOf(context),
  };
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
  const level = choice.effort && nearestEffort(choice.effort, effortsOf(effort));
  if (level) want(effort, (value) => effortOf(value) === level);

  const size = choice.context;
  if (size && !want(context, (value) => tokensOf(value) === tokensOf(size))) {
    throw new CursorxError("model_unavailable", `${choice.family} has no context size ${size}.`, {
      hint: context ? `It has ${context.values.join(" and ")}.` : "Leave the size out.",
    });
  }
  if (fast) {
    const onTier = (value: string): boolean => isFast(fast, value) === (choice.fast ?? false);
    const found = want(fast, (value) => onTier(value) && USUAL_TIER.test(value)) || want(fast, onTier);
    if (!found && !choice.fast) throw onlyFast(choice.family);
  }
  return wanted;
}

function onlyFast(family: string): CursorxError {
  return new CursorxError("model_unavailable", `This Cursor CLI offers ${family} only as Fast, which costs more.`, {
    hint: `Ask for ${family}-fast, or run \`cursor-agent update\`.`,
  });
}

function byRole(parameters: Parameter[]): Record<"context" | "effort" | "thinking" | "fast", Parameter | undefined> {
  const named = (...ids: string[]): Parameter | undefined => parameters.find(({ id }) => ids.includes(id));
  return {
    context: named("context"),
    effort:
      named(...EFFORT_OPTIONS) ??
      parameters.find((each) => each.category === "thought_level" && effortsOf(each).length > 1),
    thinking: named("thinking"),
    fast: named("fast") ?? parameters.find(isSpeed),
  };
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

function windowOf(context: Parameter | undefined): number {
  return (context && tokensOf(context.current)) || DEFAULT_CONTEXT_WINDOW;
}

function effortsOf(parameter: Parameter | undefined): Effort[] {
  return EFFORTS.filter((effort) => parameter?.values.some((value) => effortOf(value) === effort));
}
