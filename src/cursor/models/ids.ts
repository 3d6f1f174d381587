/** Reads a model id in any of Cursor's spellings. */
import { CursorxError } from "../../core/errors.ts";
import { type Effort, EFFORTS, type ModelAlias, type ModelInfo, type ModelRequest } from "../../core/model.ts";
import { AUTO_GOALS, listChoices, parseContextSize } from "../../core/model-choices.ts";
import { suggest } from "../../core/suggest.ts";

/** A family and the options wanted of it. What is unset stays at the model's default, but Fast is then off. */
export interface Choice {
  family: string;
  effort?: Effort;
  thinking?: boolean;
  fast?: boolean;
  context?: string;
  /** The options that were named by Cursor's own ids, in lower case. Each must be applied exactly. */
  options?: Record<string, string>;
}

/** The setting `aliases`: a model id for each name. */
export type Aliases = Readonly<Record<string, string>>;

/** A request whose id is Cursor's own. `alias` is the name that it came from, if any. */
export type ExpandedRequest = ModelRequest & { alias?: string };

/** The names that Cursor's models give their effort option. */
export const EFFORT_OPTIONS = ["effort", "reasoning", "reasoning_effort"];

/** Pi and `cursorx logs` put a colon before the effort. */
const SUFFIX = new RegExp(`[-:](fast|thinking|extra-high|${EFFORTS.join("|")})$`);
const CLAUDE_NAME = "opus|sonnet|haiku|fable";
const CLAUDE_VERSION = String.raw`\d+(?:[.-]\d+)?`;
/** Cursor has put the name both before and after the version. */
const CLAUDE_SPELLINGS = [
  new RegExp(`^(?:claude-)?(?<model>${CLAUDE_NAME})-(?<version>${CLAUDE_VERSION})$`),
  new RegExp(`^(?:claude-)?(?<version>${CLAUDE_VERSION})-(?<model>${CLAUDE_NAME})$`),
];
/** Any id, then perhaps a context size such as `@1m`, and an effort such as `:high`. */
const ID_PARTS = new RegExp(String.raw`^(.*?)(?:@(\d+(?:\.\d+)?[km]))?(:(?:${EFFORTS.join("|")}))?$`, "s");
const LONGEST_ID = 200;
/** On some accounts this is Auto, in place of `default`. On the others it may be missing, or stand beside it. */
const AUTO_SMART = "auto-smart";
const AUTO_SPELLING = new RegExp(`^(?:auto|default)(?<smart>-smart)?(?:-(?<goal>${AUTO_GOALS.values.join("|")}))?$`);

/** A family's one name: `default` is `auto`; `claude-4.6-sonnet` and `sonnet-4.6` are `claude-sonnet-4-6`. */
export function normaliseFamily(name: string): string {
  const lower = name.toLowerCase();
  const { model, version } = CLAUDE_SPELLINGS.map((spelling) => spelling.exec(lower)?.groups).find(Boolean) ?? {};
  if (model && version) return `claude-${model}-${version.replace(".", "-")}`;
  return lower === "default" ? "auto" : lower.replace(/^cursor-(?=grok)/, "");
}

/** The family of each of an account's models, in their order. If none is `default`, Cursor's "Auto" is `auto`. */
export function nameFamilies(models: readonly { value: string; name: string }[]): string[] {
  const families = models.map(({ value }) => normaliseFamily(splitPreset(value).name));
  const auto = models.findIndex(({ name }, index) => families[index] === AUTO_SMART || /^auto$/i.test(name));
  return auto < 0 || families.includes("auto") ? families : families.with(auto, "auto");
}

export function parseEffort(word: string | undefined): Effort | undefined {
  return word === "extra-high" ? "xhigh" : EFFORTS.find((effort) => effort === word);
}

/** Splits `gpt-5.5[context=272k,fast=false]` into its name and its values. A key alone has the empty value. */
export function splitPreset(id: string): { name: string; values: Record<string, string> } {
  const [, name = id, list = ""] = /^([^[]+)\[(.*)\]$/.exec(id) ?? [];
  const pairs = list.split(",").flatMap((pair): [string, string][] => {
    const [key = "", ...value] = pair.split("=");
    // Claude Code writes a size as `[1m]`.
    if (/^\d+[km]$/.test(pair)) return [["context", pair]];
    return pair.trim() ? [[key.trim(), value.join("=").trim()]] : [];
  });
  return { name: name.trim(), values: Object.fromEntries(pairs) };
}

export function parseModelId(id: string, families: readonly string[] = []): Choice {
  const [, spelled = "", size, lastSuffix = ""] = ID_PARTS.exec(id.trim().toLowerCase())!;
  const { name, values } = splitPreset(spelled);
  const { stem, suffixes } = splitSuffixes(name + lastSuffix, families);
  const auto = families.includes(stem) && stem !== "auto" ? undefined : AUTO_SPELLING.exec(stem)?.groups;
  if (auto?.goal) values[AUTO_GOALS.option] ??= auto.goal;
  const isSmart = (auto?.smart || AUTO_GOALS.option in values) && families.includes(AUTO_SMART);
  const family = auto ? (isSmart ? AUTO_SMART : "auto") : normaliseFamily(stem);
  const suffixEffort = suffixes.map(parseEffort).find(Boolean);
  const flag = (option: string): boolean | undefined =>
    suffixes.includes(option) || (values[option] === undefined ? undefined : ["true", "fast"].includes(values[option]));
  // `agent models` and the older ids spell out `-thinking`, so in them its absence means off.
  const spellsThinking = suffixEffort !== undefined || (stem !== family && family.startsWith("claude-"));
  return {
    family,
    effort: suffixEffort ?? EFFORT_OPTIONS.map((option) => parseEffort(values[option])).find(Boolean),
    thinking: flag("thinking") ?? (spellsThinking ? false : undefined),
    fast: flag("fast") ?? flag("speed"),
    context: size ?? values.context,
    options: Object.keys(values).length > 0 ? values : undefined,
  };
}

export function namesEffort(id: string): boolean {
  return parseModelId(id.slice(0, LONGEST_ID)).effort !== undefined;
}

/** Suffixes come off only until a known family is left, since `max` ends the name of some. */
function splitSuffixes(name: string, families: readonly string[]): { stem: string; suffixes: string[] } {
  const suffixes: string[] = [];
  let stem = name;
  while (!families.includes(normaliseFamily(stem))) {
    const suffix = SUFFIX.exec(stem);
    if (!suffix) break;
    suffixes.push(suffix[1]!);
    stem = stem.slice(0, suffix.index);
  }
  return { stem, suffixes };
}

/**
 * Replaces an alias with its model id, once, so that aliases form no chain. An effort in that id beats the request's,
 * since hosts send one whether or not the user chose it.
 */
export function expandAlias(request: ModelRequest, aliases: Aliases): ExpandedRequest {
  const name = request.id.slice(0, LONGEST_ID).trim().toLowerCase();
  const [alias, id] = Object.entries(aliases).find(([each]) => each.toLowerCase() === name) ?? [];
  if (id === undefined) return request;
  return { ...request, id, alias, effort: namesEffort(id) ? undefined : request.effort };
}

/** What `request` asks of one of `families`. A family that is not among them is an error, never a swap. */
export function resolveModel(request: ExpandedRequest, families: readonly string[]): Choice {
  const id = request.id.slice(0, LONGEST_ID);
  const spelled = parseModelId(id, families);
  if (!families.includes(spelled.family)) throw noSuchModel(id, request.alias, suggest(spelled.family, families));

  const overridden = [
    ...(request.effort ? [...EFFORT_OPTIONS, "thinking"] : []),
    ...(request.fast === undefined ? [] : ["fast", "speed"]),
    ...(request.context ? ["context"] : []),
  ];
  const options = [
    ...Object.entries(spelled.options ?? {}).filter(([option]) => !overridden.includes(option)),
    ...Object.entries(request.options ?? {}).map(
      ([option, value]) => [option.toLowerCase(), value.toLowerCase()] as const,
    ),
  ];
  return {
    family: spelled.family,
    effort: request.effort ?? spelled.effort,
    thinking: request.effort ? request.effort !== "none" : spelled.thinking,
    fast: request.fast ?? spelled.fast,
    context: request.context?.toLowerCase() ?? spelled.context,
    options: options.length > 0 ? Object.fromEntries(options) : undefined,
  };
}

function noSuchModel(id: string, alias: string | undefined, close: string[]): CursorxError {
  const source = alias ? `, which the setting \`aliases\` gives for ${JSON.stringify(alias)}` : "";
  const hint = [
    close.length > 0 && `Did you mean ${close.join(" or ")}?`,
    "`cursorx models` lists them all.",
    !alias && "To map this name to one of them, add it to the setting `aliases`.",
  ];
  return new CursorxError("model_unavailable", `Your Cursor account has no model ${JSON.stringify(id)}${source}.`, {
    hint: hint.filter(Boolean).join(" "),
  });
}

export interface FoundModel {
  family: ModelInfo;
  choice: Choice;
  /** Tokens, at the size that was asked for. */
  contextWindow: number;
}

/**
 * Looks a request up in a list from `Cursor.models`, by id or by alias. The aliases are the list's own, unless others
 * are given. Throws `model_unavailable`.
 */
export function findModel(
  request: ModelRequest,
  models: readonly ModelInfo[],
  aliases = collectAliases(models),
): FoundModel {
  const families = models.map(({ id }) => id);
  const choice = resolveModel(expandAlias(request, aliases), families);
  const family = models[families.indexOf(choice.family)]!;
  return {
    family,
    choice,
    contextWindow: (choice.context && parseContextSize(choice.context)) || family.contextWindow,
  };
}

function collectAliases(models: readonly ModelInfo[]): Aliases {
  return Object.fromEntries(models.flatMap(({ aliases = [] }) => aliases.map(({ name, id }) => [name, id])));
}

/** Gives each family its aliases. One that names no model of the list is left out, and fails when it is used. */
export function withAliases(models: ModelInfo[], aliases: Aliases): ModelInfo[] {
  const families = models.map(({ id }) => id);
  const listed = new Set(models.flatMap(listChoices).map(({ id }) => id));
  const targets = Object.entries(aliases).map(([name, id]) => ({ name, id, ...parseModelId(id, families) }));
  return models.map((model) => {
    const own = targets.flatMap(({ name, id, family, context }): ModelAlias | [] => {
      const contextWindow = (context && parseContextSize(context)) || model.contextWindow;
      return family === model.id ? { name, id, contextWindow, ...(listed.has(name) && { shadows: true }) } : [];
    });
    return own.length > 0 ? { ...model, aliases: own } : model;
  });
}

/** Of two that are equally near, the weaker wins, since it costs less. */
export function nearestEffort(wanted: Effort, offered: readonly Effort[]): Effort | undefined {
  const distance = (effort: Effort): number => Math.abs(EFFORTS.indexOf(effort) - EFFORTS.indexOf(wanted));
  return EFFORTS.filter((effort) => offered.includes(effort)).sort((a, b) => distance(a) - distance(b))[0];
}
