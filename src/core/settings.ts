import { totalmem } from "node:os";
import { join } from "node:path";
import * as v from "valibot";
import { MAX_CONFIG_BYTES, parseConfig } from "./config-file.ts";
import { CursorxError } from "./errors.ts";
import { describeFileError, errorCodeOf, readRegularFile } from "./files.ts";
import { type Env, foldersOf } from "./folders.ts";
import { ON_OR_OFF, oneOf, type OptionRule, TEXT, validateOptions } from "./option-rules.ts";

export const BACKENDS = ["acp", "print"] as const;
export type Backend = (typeof BACKENDS)[number];

export const APPROVALS = ["ask", "all", "none"] as const;
export type Approve = (typeof APPROVALS)[number];

export interface Settings {
  model: string;
  /** Other names for models, such as `haiku`, each with the id that it stands for. */
  aliases: Readonly<Record<string, string>>;
  /** The models that a turn goes on with, in order, when the plan no longer covers its own. */
  fallbackModels: readonly string[];
  backend: Backend;
  /** Who runs the tools. Unset, each front end has its own default. */
  tools?: "host" | "cursor";
  /** Unset, it follows the user's Cursor configuration. */
  approve?: Approve;
  /** Cursor's Max Mode, which some models need and which costs more. */
  maxMode: boolean;
  titles: "local" | "model";
  /** The proxy's token. Unset, one is generated. */
  token?: string;
  maxAgents: number;
  idleMinutes: number;
  /** Across all of this user's cursorx processes. 0 switches it off. */
  maxPromptsPerHour: number;
  /** For one user message. 0 switches it off. */
  maxToolCalls: number;
  /** Whether one-shots run in a keeper. */
  warm: boolean;
  /** The folder that gets a recording of every conversation. */
  recordDir?: string;
}

type Name = keyof Settings;

const DEFAULTS: Omit<Settings, "maxAgents"> = {
  model: "auto",
  aliases: {},
  fallbackModels: [],
  backend: "acp",
  maxMode: false,
  titles: "local",
  idleMinutes: 10,
  maxPromptsPerHour: 500,
  maxToolCalls: 0,
  warm: false,
};

const budget = numberRule(v.pipe(v.number(), v.integer(), v.minValue(0)), "a whole number, or 0 for no limit");

/** The library's options of the same names keep to these rules too. */
export const SETTING_RULES: { [N in Name]-?: OptionRule<Settings[N]> } = {
  model: { schema: TEXT, expected: "a model id" },
  aliases: {
    schema: v.pipe(
      v.custom((value) => !Array.isArray(value)),
      v.record(TEXT, TEXT),
    ),
    expected: 'a map from names to model ids, such as {"haiku": "composer-2.5"} or, as text, haiku=composer-2.5',
    fromText: readAliases,
  },
  fallbackModels: { schema: v.array(TEXT), expected: "a list of model ids", fromText: splitModelList },
  backend: oneOf(BACKENDS),
  tools: oneOf(["host", "cursor"]),
  approve: oneOf(APPROVALS),
  maxMode: ON_OR_OFF,
  titles: oneOf(["local", "model"]),
  token: { schema: v.pipe(TEXT, v.regex(/^[!-~]+$/)), expected: "ASCII text without spaces" },
  maxAgents: numberRule(v.pipe(v.number(), v.integer(), v.minValue(1)), "a whole number from 1 up"),
  idleMinutes: numberRule(v.pipe(v.number(), v.gtValue(0), v.maxValue(10_080)), "a number above 0, and at most 10080"),
  maxPromptsPerHour: budget,
  maxToolCalls: budget,
  warm: ON_OR_OFF,
  recordDir: { schema: v.pipe(TEXT, v.excludes("\uFFFD")), expected: "the path of a folder, in UTF-8" },
};
const NAMES = Object.keys(SETTING_RULES) as Name[];

export function settingsFile(env: Env): string {
  return join(foldersOf(env).config, "config.json");
}

/** A flag beats `CURSORX_<NAME>`, which beats `config.json`. Nothing is read from the workspace. */
export async function loadSettings(env: Env, flags: Partial<Record<Name, unknown>> = {}): Promise<Settings> {
  const path = settingsFile(env);
  const variables = Object.fromEntries(NAMES.map((name) => [name, env[spellVariable(name)] || undefined]));
  // A command hands over all its flags, and most of them are no settings.
  const chosen = Object.fromEntries(NAMES.map((name) => [name, flags[name]]));
  return {
    ...DEFAULTS,
    maxAgents: defaultMaxAgents(),
    ...parseSettings(await readSettingsFile(path), path, (name) => `"${name}" in ${path}`),
    ...fromToolLoopMode(env.CURSOR_ACP_TOOL_LOOP_MODE),
    ...parseSettings(variables, "The environment", spellVariable),
    ...parseSettings(chosen, "The command", (name) => `--${spell(name, "-")}`),
  };
}

/** One Cursor process for each 2 GB of memory, from 4 to 12. A container's limit counts, if it is the lower. */
export function defaultMaxAgents(memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity)): number {
  return Math.min(12, Math.max(4, Math.floor(memoryBytes / 2e9)));
}

/** Any setting may be given as text, and `null` leaves it unset. */
function parseSettings(given: object, place: string, subject: (name: string) => string): Partial<Settings> {
  const rules: Record<string, OptionRule> = SETTING_RULES;
  const values = Object.entries(given).map(([name, value]: [string, unknown]): [string, unknown] => {
    const text = typeof value === "string" ? value.trim() : "";
    return [name, (text ? rules[name]?.fromText?.(text) : undefined) ?? value ?? undefined];
  });
  return validateOptions(Object.fromEntries(values), rules, {
    code: "settings",
    subject,
    unknown: (name) => `${place} has the unknown setting ${JSON.stringify(name)}.`,
    mayQuote: (name) => name !== "token",
  });
}

async function readSettingsFile(path: string): Promise<object> {
  let stored: unknown;
  try {
    // Not strictly as UTF-8: a comment in another encoding does no harm, and each value has its own check.
    stored = parseConfig(new TextDecoder().decode(await readRegularFile(path, MAX_CONFIG_BYTES)));
  } catch (cause) {
    if (errorCodeOf(cause) === "ENOENT") return {};
    throw new CursorxError("settings", `Cannot read ${path}: ${describeFileError(cause)}.`, {
      hint: "It must be a JSON object, saved as UTF-8.",
    });
  }
  if (typeof stored === "object" && stored !== null && !Array.isArray(stored)) return stored;
  throw new CursorxError("settings", `${path} must hold a JSON object.`);
}

/** The variable by which open-cursor's users chose who runs the tools. */
function fromToolLoopMode(mode: string | undefined): Partial<Settings> {
  if (!mode) return {};
  if (mode === "opencode") return { tools: "host" };
  if (mode === "off") return { tools: "cursor" };
  throw new CursorxError("settings", `CURSOR_ACP_TOOL_LOOP_MODE must be opencode or off, not ${JSON.stringify(mode)}.`);
}

function numberRule(schema: v.GenericSchema<unknown, number>, expected: string): OptionRule<number> {
  return { schema, expected, fromText: (text) => (Number.isNaN(Number(text)) ? text : Number(text)) };
}

/** Splits at the commas outside brackets, since an id such as `gpt-5.5[effort=high,fast=true]` has its own. */
function splitModelList(text: string): string[] {
  return (text.match(/(?:\[[^[\]]*\]|[^,])+/g) ?? []).filter((item) => item.trim());
}

/** Reads `name=id,name=id`, or the JSON that `config.json` would hold. */
function readAliases(text: string): unknown {
  if (text.startsWith("{")) return v.parse(v.fallback(v.pipe(v.string(), v.parseJson()), text), text);
  return Object.fromEntries(splitModelList(text).map((pair) => pair.split(/=(.*)/s)));
}

function spellVariable(name: string): string {
  return `CURSORX_${spell(name, "_").toUpperCase()}`;
}

function spell(name: string, separator: string): string {
  return name.replace(/[A-Z]/g, (capital) => separator + capital.toLowerCase());
}
