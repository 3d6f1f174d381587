import { choicesOf, effortsOf, type ModelChoice } from "../../core/model-choices.ts";
import { type Effort, EFFORTS, type ModelInfo, OUTPUT_LIMIT } from "../../core/model.ts";

export interface PiModel extends ModelChoice {
  reasoning: boolean;
  thinkingLevelMap: Record<string, string | null>;
  input: string[];
  cost: Record<string, number>;
  maxTokens: number;
}

/** Pi has no options on a model but the thinking level, so each tier and larger context is a model of its own. */
export function piModels(families: ModelInfo[]): PiModel[] {
  // Pi copies the first model for an id that it does not know. Auto has no level that could override the id's own.
  const ordered = families.toSorted((a, b) => Number(b.id === "auto") - Number(a.id === "auto"));
  return ordered.flatMap((family) =>
    choicesOf(family)
      .flatMap(({ standard, fast }) => (fast ? [standard, fast] : [standard]))
      .map((choice) => ({
        ...choice,
        reasoning: effortsOf(family).length > 0,
        thinkingLevelMap: levelsOf(effortsOf(family)),
        input: ["text", "image"],
        cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
        maxTokens: OUTPUT_LIMIT,
      })),
  );
}

/**
 * Pi completes a partial `--model` to the id that sorts last, which would be a Fast tier or a larger
 * context. So until Pi has chosen, those are listed only if the argument asks for them.
 */
export function withoutUnnamedExtras(models: PiModel[], argv: string[]): PiModel[] {
  const flag = argv.findLastIndex((word) => /^--models?$/.test(word));
  const typed = flag < 0 ? undefined : argv[flag + 1]?.toLowerCase();
  if (typed === undefined || typed.includes("*")) return models;
  return models.filter(({ id }) => ["fast", "@"].every((extra) => typed.includes(extra) || !id.includes(extra)));
}

/** `null` takes a level out of Pi's cycle. */
function levelsOf(offered: Effort[]): Record<string, Effort | null> {
  return Object.fromEntries(
    EFFORTS.map((effort) => [effort === "none" ? "off" : effort, offered.includes(effort) ? effort : null]),
  );
}
