/** What hosts show of the account's models. It is bundled into their files, so it uses nothing of Bun's. */
import { readFileSync } from "node:fs";
import { type Effort, EFFORTS, type ModelInfo } from "./model.ts";

/** The values of Auto's option `optimize_for` that an id can end in, as in `auto-cost`. */
export const AUTO_GOALS = { option: "optimize_for", values: ["cost", "balanced", "intelligence"] };

/** A family at one context size and one tier, with its other options settled. */
export interface ModelChoice {
  /** Selects exactly this, as in `gpt-5.5-fast@1m`. */
  id: string;
  name: string;
  contextWindow: number;
}

/** What an id can say of a model besides its family. What is left out is at its default. */
export interface ModelSpelling {
  effort?: Effort;
  thinking?: boolean;
  fast?: boolean;
  size?: string;
  options?: Record<string, string>;
}

/** The id that selects a family with these options. */
export function spellModel(family: string, { effort, thinking, fast, size, options = {} }: ModelSpelling): string {
  const isGoal = ([option, value]: [string, string]): boolean =>
    /^auto(-smart)?$/.test(family) && option === AUTO_GOALS.option && AUTO_GOALS.values.includes(value);
  const goal = Object.entries(options).find(isGoal)?.[1];
  const pairs = Object.entries(options).flatMap((pair) => (isGoal(pair) ? [] : pair.join("=")));
  const name = [family, goal, effort, thinking && "thinking", fast && "fast"].filter(Boolean).join("-");
  return `${name}${pairs.length > 0 ? `[${pairs.join()}]` : ""}${size ? `@${size}` : ""}`;
}

/**
 * Lists the family's default first, then each other context size, each other value of an option, and each alias.
 * `fast` is the same on the Fast tier, if there is one.
 */
export function pairTiers(family: ModelInfo): { standard: ModelChoice; fast?: ModelChoice }[] {
  const { contextSizes, contextWindow, options = [], aliases = [] } = family;
  const variants: { label: string; size?: string; options?: Record<string, string> }[] = [
    { label: "" },
    ...contextSizes.flatMap((size) =>
      parseContextSize(size) === contextWindow ? [] : { label: size.toUpperCase(), size },
    ),
    ...options.flatMap(({ id, name, values, default: usual }) =>
      values.flatMap((value) => (value === usual ? [] : { label: `(${name}: ${value})`, options: { [id]: value } })),
    ),
  ];
  const own = variants.map((variant) => {
    const choice = (fast: boolean): ModelChoice => ({
      id: spellModel(family.id, { ...variant, fast }),
      name: [family.name, fast && "Fast", variant.label].filter(Boolean).join(" "),
      contextWindow: variant.size ? parseContextSize(variant.size) : contextWindow,
    });
    return { standard: choice(false), fast: family.fast ? choice(true) : undefined };
  });
  const aliased = aliases.flatMap(({ name, id, contextWindow, shadows }) =>
    shadows ? [] : { standard: { id: name, name: `${name} (${id})`, contextWindow } },
  );
  return [...own, ...aliased];
}

/** Each tier and context size is a model of its own, because the id is all that most clients let a user choose. */
export function listChoices(family: ModelInfo): ModelChoice[] {
  return pairTiers(family).flatMap(({ standard, fast }) => (fast ? [standard, fast] : [standard]));
}

/** The efforts that make a difference. Where thinking is only a switch, `none` is off and `medium` on. */
export function listEfforts({ efforts, thinking }: ModelInfo): Effort[] {
  if (!thinking) return efforts;
  const on: Effort[] = efforts.length > 0 ? efforts : ["medium"];
  return EFFORTS.filter((effort) => effort === "none" || on.includes(effort));
}

/** The tokens in a size as Cursor names it, such as `300k` or `1m`. */
export function parseContextSize(size: string): number {
  return Math.round(Number.parseFloat(size) * (/m$/i.test(size) ? 1_000_000 : 1000));
}

/** The models in an `Installation`'s `modelsFile`, unless it is missing or damaged. */
export function savedModels(path: string): ModelInfo[] | undefined {
  try {
    const { models } = JSON.parse(readFileSync(path, "utf8")) as { models: ModelInfo[] };
    return models.length > 0 && models.every(isWhole) ? models : undefined;
  } catch {
    // The next discovery writes it anew.
    return undefined;
  }
}

function isWhole({ id, name, contextWindow, contextSizes, efforts }: ModelInfo): boolean {
  const texts = [id, name, ...contextSizes, ...efforts];
  const lists = Array.isArray(contextSizes) && Array.isArray(efforts);
  return lists && texts.every((text) => typeof text === "string") && Number.isInteger(contextWindow);
}
