import { listEfforts, type ModelChoice, pairTiers, parseContextSize } from "../../core/model-choices.ts";
import { DEFAULT_CONTEXT_WINDOW, type Effort, EFFORTS, type ModelInfo } from "../../core/model.ts";
import { parseModelId } from "../../cursor/models/ids.ts";
import type { ModelName } from "./named-models.ts";

export interface PiModel extends ModelChoice {
  reasoning: boolean;
  thinkingLevelMap: Record<string, string | null>;
  input: string[];
  cost: Record<string, number>;
  maxTokens: number;
}

/** Cursor once had other ids for these families, which people still type. */
const OLDER_IDS = ["sonnet-4.5", "sonnet-4.6", "opus-4.5", "opus-4.6"].flatMap((id) => [id, `${id}-thinking`]);
const OTHER_SPELLING = " (other spelling)";
/** Stands for a family that the list lacks. Cursor then runs it, with the nearest effort that it has, or refuses it. */
const UNLISTED: ModelInfo = {
  id: "",
  name: "",
  contextWindow: DEFAULT_CONTEXT_WINDOW,
  contextSizes: [],
  efforts: [...EFFORTS],
  thinking: true,
  fast: false,
};

/**
 * Pi has no options on a model but the thinking level, so each tier and larger context is a model of its own.
 * It selects only what is listed, so the older ids follow, and any other id that the user has `named`.
 * `whole` is false while `families` are only the fallback.
 */
export function piModels(families: ModelInfo[], named: ModelName[] = [], whole = true): PiModel[] {
  // Pi copies the first model for an id that it does not know. Auto has no level that could override the id's own.
  const ordered = families.toSorted((a, b) => Number(b.id === "auto") - Number(a.id === "auto"));
  const models = ordered.flatMap((family) =>
    pairTiers(family)
      .flatMap(({ standard, fast }) => (fast ? [standard, fast] : [standard]))
      .map((choice) => toPiModel(choice, listEfforts(family))),
  );
  const listed = new Map(models.map((model) => [model.id, model]));
  const ids = families.map(({ id }) => id);
  const add = (id: string, otherwise?: ModelInfo): void => {
    const choice = parseModelId(id, ids);
    const family = families[ids.indexOf(choice.family)] ?? otherwise;
    if (family && !listed.has(id)) listed.set(id, spelledAs(id, choice, family));
  };
  for (const id of OLDER_IDS) add(id);
  for (const { text, ours, exact } of named) {
    if (!ours || /[*?]/.test(text)) continue;
    // The fallback could complete `composer-2` only to another version.
    const completed =
      !exact && (whole || !/\d/.test(text)) && [...listed.values()].some((model) => matches(model, text));
    add(text, completed ? undefined : UNLISTED);
  }
  return [...listed.values()];
}

/**
 * Pi completes part of an id to the match that sorts last, which would be a Fast tier, a larger context, a
 * dearer option or an older id. So until Pi has chosen, such a match is listed only if the user has asked for it.
 */
export function withoutUnnamedExtras(models: PiModel[], named: ModelName[]): PiModel[] {
  const texts = named.map(({ text }) => text);
  const partial = texts.filter((text) => !models.some(({ id }) => id === text));
  const wouldSurprise = ({ id, name }: PiModel, text: string): boolean =>
    matches({ id, name }, text) &&
    (isVariant({ id, name }) || ["fast", "@"].some((extra) => id.includes(extra) && !text.includes(extra)));
  return models.filter((model) => texts.includes(model.id) || !partial.some((text) => wouldSurprise(model, text)));
}

/** Whether the model's name marks it as another spelling, an option's other value or an alias. */
function isVariant({ id, name }: Pick<PiModel, "id" | "name">): boolean {
  return name.endsWith(OTHER_SPELLING) || /\(.+: .+\)$/.test(name) || name.startsWith(`${id} (`);
}

/** Whether Pi would complete `text` to this model. */
function matches({ id, name }: Pick<PiModel, "id" | "name">, text: string): boolean {
  return id.includes(text) || name.toLowerCase().includes(text);
}

/** Pi's level beats what an id spells, so only the levels that agree with it remain. */
function spelledAs(
  id: string,
  { effort, thinking, context }: ReturnType<typeof parseModelId>,
  family: ModelInfo,
): PiModel {
  const settled = effort !== undefined || (family.thinking && thinking === false);
  const efforts = settled ? [] : listEfforts(family).filter((level) => !thinking || level !== "none");
  const contextWindow = (context && parseContextSize(context)) || family.contextWindow;
  return toPiModel({ id, name: family === UNLISTED ? id : family.name + OTHER_SPELLING, contextWindow }, efforts);
}

function toPiModel(choice: ModelChoice, efforts: Effort[]): PiModel {
  return {
    ...choice,
    reasoning: efforts.length > 0,
    thinkingLevelMap: mapLevels(efforts),
    input: ["text", "image"],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    // Cursor states no limit. Given one, Pi 1 would blame the context for an answer cut off below it, and pay for it again.
    maxTokens: 0,
  };
}

/** `null` takes a level out of Pi's cycle. */
function mapLevels(offered: Effort[]): Record<string, Effort | null> {
  return Object.fromEntries(
    EFFORTS.map((effort) => [effort === "none" ? "off" : effort, offered.includes(effort) ? effort : null]),
  );
}
