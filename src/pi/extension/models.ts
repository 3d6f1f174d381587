import { EFFORTS, type ModelInfo, OUTPUT_LIMIT } from "../../core/model.ts";

export interface PiModel {
  id: string;
  name: string;
  reasoning: boolean;
  thinkingLevelMap: Record<string, string | null>;
  input: string[];
  cost: Record<string, number>;
  contextWindow: number;
  maxTokens: number;
}

/** Pi has no options on a model but the thinking level, so each tier and larger context is a model of its own. */
export function piModels(families: ModelInfo[]): PiModel[] {
  // Pi copies the first model for an id that it does not know. Auto has no level that could override the id's own.
  const ordered = families.toSorted((a, b) => Number(b.id === "auto") - Number(a.id === "auto"));
  return ordered.flatMap((family) => {
    const sizes = ["", ...family.contextSizes.filter((size) => tokensOf(size) !== family.contextWindow)];
    return sizes.flatMap((size) => (family.fast ? [false, true] : [false]).map((fast) => piModel(family, size, fast)));
  });
}

function piModel(family: ModelInfo, size: string, fast: boolean): PiModel {
  return {
    id: `${family.id}${fast ? "-fast" : ""}${size && `@${size}`}`,
    name: [family.name, fast && "Fast", size.toUpperCase()].filter(Boolean).join(" "),
    reasoning: family.thinking || family.efforts.length > 0,
    thinkingLevelMap: levelsOf(family),
    input: ["text", "image"],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    contextWindow: size ? tokensOf(size) : family.contextWindow,
    maxTokens: OUTPUT_LIMIT,
  };
}

/** `null` takes a level out of Pi's cycle. Where thinking is only a switch, medium is on. */
function levelsOf({ efforts, thinking }: ModelInfo): Record<string, string | null> {
  const offered = [...(efforts.length > 0 ? efforts : ["medium"]), ...(thinking ? ["none"] : [])];
  const entries = EFFORTS.map((effort) => [
    effort === "none" ? "off" : effort,
    offered.includes(effort) ? effort : null,
  ]);
  return Object.fromEntries(entries) as Record<string, string | null>;
}

function tokensOf(size: string): number {
  return Math.round(Number.parseFloat(size) * (/m$/i.test(size) ? 1_000_000 : 1000));
}
