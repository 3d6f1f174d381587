/** What hosts show of the account's models. It is bundled into their files, so it uses nothing of Bun's. */
import { readFileSync } from "node:fs";
import { type Effort, EFFORTS, type ModelInfo } from "./model.ts";

/** A family at one context size and one tier. */
export interface ModelChoice {
  /** Selects exactly this, as in `gpt-5.5-fast@1m`. */
  id: string;
  name: string;
  contextWindow: number;
}

/** One entry for each context size, the default first. `fast` is the same size on the Fast tier, if there is one. */
export function choicesOf(family: ModelInfo): { standard: ModelChoice; fast?: ModelChoice }[] {
  const otherSizes = family.contextSizes.filter((size) => tokensOf(size) !== family.contextWindow);
  return ["", ...otherSizes].map((size) => {
    const choice = (fast: boolean): ModelChoice => ({
      id: `${family.id}${fast ? "-fast" : ""}${size && `@${size}`}`,
      name: [family.name, fast && "Fast", size.toUpperCase()].filter(Boolean).join(" "),
      contextWindow: size ? tokensOf(size) : family.contextWindow,
    });
    return { standard: choice(false), fast: family.fast ? choice(true) : undefined };
  });
}

/** Each tier and context size is a model of its own, because the id is all that most clients let a user choose. */
export function choicesIn(family: ModelInfo): ModelChoice[] {
  return choicesOf(family).flatMap(({ standard, fast }) => (fast ? [standard, fast] : [standard]));
}

/** The efforts that make a difference. Where thinking is only a switch, `none` is off and `medium` on. */
export function effortsOf({ efforts, thinking }: ModelInfo): Effort[] {
  if (!thinking) return efforts;
  const on: Effort[] = efforts.length > 0 ? efforts : ["medium"];
  return EFFORTS.filter((effort) => effort === "none" || on.includes(effort));
}

/** The tokens in a size as Cursor names it, such as `300k` or `1m`. */
export function tokensOf(size: string): number {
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
