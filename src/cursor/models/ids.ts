/** Reads a model id in any of Cursor's spellings. */
import { CursorxError } from "../../core/errors.ts";
import { type Effort, EFFORTS, type ModelRequest } from "../../core/model.ts";
import { suggest } from "../../core/suggest.ts";

/** A family and the options wanted of it. What is unset stays at the model's default, but Fast is then off. */
export interface Choice {
  family: string;
  effort?: Effort;
  thinking?: boolean;
  fast?: boolean;
  context?: string;
}

/** The names that Cursor's models give their effort option. */
export const EFFORT_OPTIONS = ["effort", "reasoning", "reasoning_effort"];

const SUFFIX = new RegExp(`-(fast|thinking|extra-high|${EFFORTS.join("|")})$`);
const CLAUDE_NAME = "opus|sonnet|haiku|fable";
const CLAUDE_VERSION = String.raw`\d+(?:[.-]\d+)?`;
/** Cursor has put the name both before and after the version. */
const CLAUDE_SPELLINGS = [
  new RegExp(`^(?:claude-)?(?<model>${CLAUDE_NAME})-(?<version>${CLAUDE_VERSION})$`),
  new RegExp(`^(?:claude-)?(?<version>${CLAUDE_VERSION})-(?<model>${CLAUDE_NAME})$`),
];
/** Any id, and the context size at its end, such as `@1m`. */
const ID_AND_SIZE = /^(.*?)(?:@(\d+(?:\.\d+)?[km]))?$/s;
const LONGEST_ID = 200;

/** A family's one name: `default` is `auto`; `claude-4.6-sonnet` and `sonnet-4.6` are `claude-sonnet-4-6`. */
export function familyOf(name: string): string {
  const lower = name.toLowerCase();
  const { model, version } = CLAUDE_SPELLINGS.map((spelling) => spelling.exec(lower)?.groups).find(Boolean) ?? {};
  if (model && version) return `claude-${model}-${version.replace(".", "-")}`;
  return lower === "default" ? "auto" : lower.replace(/^cursor-(?=grok)/, "");
}

export function effortOf(word: string | undefined): Effort | undefined {
  return word === "extra-high" ? "xhigh" : EFFORTS.find((effort) => effort === word);
}

/** Splits `gpt-5.5[context=272k,fast=false]` into its name and its values. */
export function splitPreset(id: string): { name: string; values: Record<string, string> } {
  const [, name = id, list = ""] = /^([^[]+)\[(.*)\]$/.exec(id) ?? [];
  const pairs = list.split(",").map((pair) => pair.split("=").map((part) => part.trim()));
  return { name, values: Object.fromEntries(pairs.flatMap(([key, value]) => (key && value ? [[key, value]] : []))) };
}

export function parseModelId(id: string, families: readonly string[] = []): Choice {
  const [, spelled = "", size] = ID_AND_SIZE.exec(id.trim().toLowerCase())!;
  const { name, values } = splitPreset(spelled);
  const { stem, suffixes } = splitSuffixes(name, families);
  const family = familyOf(stem);
  const suffixEffort = suffixes.map(effortOf).find(Boolean);
  const flag = (option: string): boolean | undefined =>
    suffixes.includes(option) || (values[option] === undefined ? undefined : values[option] === "true");
  // `agent models` and the older ids spell out `-thinking`, so in them its absence means off.
  const spellsThinking = suffixEffort !== undefined || (stem !== family && family.startsWith("claude-"));
  return {
    family,
    effort: suffixEffort ?? EFFORT_OPTIONS.map((option) => effortOf(values[option])).find(Boolean),
    thinking: flag("thinking") ?? (spellsThinking ? false : undefined),
    fast: flag("fast") ?? (values.speed === undefined ? undefined : values.speed === "fast"),
    context: size ?? values.context,
  };
}

/** Suffixes come off only until a known family is left, since `max` ends the name of some. */
function splitSuffixes(name: string, families: readonly string[]): { stem: string; suffixes: string[] } {
  const suffixes: string[] = [];
  let stem = name;
  while (!families.includes(familyOf(stem))) {
    const suffix = SUFFIX.exec(stem);
    if (!suffix) break;
    suffixes.push(suffix[1]!);
    stem = stem.slice(0, suffix.index);
  }
  return { stem, suffixes };
}

/** What `request` asks of one of `families`. A family that is not among them is an error, never a swap. */
export function resolveModel(request: ModelRequest, families: readonly string[]): Choice {
  const id = request.id.slice(0, LONGEST_ID);
  const spelled = parseModelId(id, families);
  if (!families.includes(spelled.family)) {
    const close = suggest(spelled.family, families);
    throw new CursorxError("model_unavailable", `Your Cursor account has no model ${JSON.stringify(id)}.`, {
      hint: `${close.length > 0 ? `Did you mean ${close.join(" or ")}? ` : ""}\`cursorx models\` lists them all.`,
    });
  }
  return {
    family: spelled.family,
    effort: request.effort ?? spelled.effort,
    thinking: request.effort ? request.effort !== "none" : spelled.thinking,
    fast: request.fast ?? spelled.fast,
    context: request.context?.toLowerCase() ?? spelled.context,
  };
}

/** Of two that are equally near, the weaker wins, since it costs less. */
export function nearestEffort(wanted: Effort, offered: readonly Effort[]): Effort | undefined {
  const distance = (effort: Effort): number => Math.abs(EFFORTS.indexOf(effort) - EFFORTS.indexOf(wanted));
  return EFFORTS.filter((effort) => offered.includes(effort)).sort((a, b) => distance(a) - distance(b))[0];
}
