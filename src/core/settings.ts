import { join } from "node:path";
import * as v from "valibot";
import { parseConfig } from "./config-file.ts";
import { CursorxError, messageOf } from "./errors.ts";
import { readText } from "./files.ts";
import { type Env, foldersOf } from "./folders.ts";
import { didYouMean } from "./suggest.ts";

export type Backend = "acp" | "print";
export type Approve = "ask" | "all" | "none";

export interface Settings {
  model: string;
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

const DEFAULTS: Settings = {
  model: "auto",
  backend: "acp",
  maxMode: false,
  titles: "local",
  maxAgents: 4,
  idleMinutes: 10,
  maxPromptsPerHour: 500,
  maxToolCalls: 0,
  warm: false,
};

const text = v.pipe(v.string(), v.trim(), v.nonEmpty());
const number = v.union([v.number(), v.pipe(text, v.transform(Number))]);

const budget = { schema: v.pipe(number, v.integer(), v.minValue(0)), expected: "a whole number, or 0 for no limit" };
const switchWord = v.pipe(
  text,
  v.toLowerCase(),
  v.picklist(["true", "false", "1", "0"]),
  v.transform((word) => word === "true" || word === "1"),
);
const onOrOff = { schema: v.union([v.boolean(), switchWord]), expected: "true or false" };

const RULES: { [N in Name]-?: { schema: v.GenericSchema<unknown, Settings[N]>; expected: string } } = {
  model: { schema: text, expected: "a model id" },
  backend: oneOf(["acp", "print"]),
  tools: oneOf(["host", "cursor"]),
  approve: oneOf(["ask", "all", "none"]),
  maxMode: onOrOff,
  titles: oneOf(["local", "model"]),
  token: { schema: v.pipe(text, v.regex(/^[!-~]+$/)), expected: "ASCII text without spaces" },
  maxAgents: { schema: v.pipe(number, v.integer(), v.minValue(1)), expected: "a whole number from 1 up" },
  idleMinutes: {
    schema: v.pipe(number, v.gtValue(0), v.maxValue(10_080)),
    expected: "a number above 0, and at most 10080",
  },
  maxPromptsPerHour: budget,
  maxToolCalls: budget,
  warm: onOrOff,
  recordDir: { schema: v.pipe(text, v.excludes("\uFFFD")), expected: "the path of a folder, in UTF-8" },
};
const NAMES = Object.keys(RULES) as Name[];

export function settingsFile(env: Env): string {
  return join(foldersOf(env).config, "config.json");
}

/** A flag beats `CURSORX_<NAME>`, which beats `config.json`. Nothing is read from the workspace. */
export async function loadSettings(env: Env, flags: Partial<Record<Name, unknown>> = {}): Promise<Settings> {
  const path = settingsFile(env);
  const stored = await readSettingsFile(path);
  return {
    ...DEFAULTS,
    ...checked(
      (name) => stored[name],
      (name) => `"${name}" in ${path}`,
    ),
    ...fromToolLoopMode(env.CURSOR_ACP_TOOL_LOOP_MODE),
    ...checked((name) => env[variableOf(name)] || undefined, variableOf),
    ...checked(
      (name) => flags[name],
      (name) => `--${spell(name, "-")}`,
    ),
  };
}

function checked(valueOf: (name: Name) => unknown, sourceOf: (name: Name) => string): Partial<Settings> {
  const settings: Record<string, unknown> = {};
  for (const name of NAMES) {
    const value = valueOf(name) ?? undefined;
    if (value === undefined) continue;
    const result = v.safeParse(RULES[name].schema, value);
    if (!result.success) {
      const found = name === "token" ? "" : `, not ${JSON.stringify(value)}`;
      throw new CursorxError("settings", `${sourceOf(name)} must be ${RULES[name].expected}${found}.`);
    }
    settings[name] = result.output;
  }
  return settings;
}

async function readSettingsFile(path: string): Promise<Record<string, unknown>> {
  let stored: unknown;
  try {
    // Not strictly as UTF-8: a comment in another encoding does no harm, and each value has its own check.
    stored = parseConfig(await readText(path));
  } catch (cause) {
    throw new CursorxError("settings", `Cannot read ${path}: ${messageOf(cause)}.`, {
      hint: "It must be a JSON object, saved as UTF-8.",
    });
  }
  if (typeof stored !== "object" || stored === null || Array.isArray(stored)) {
    throw new CursorxError("settings", `${path} must hold a JSON object.`);
  }
  const unknown = Object.keys(stored).find((key) => !Object.hasOwn(RULES, key));
  if (unknown !== undefined) {
    throw new CursorxError("settings", `${path} has the unknown setting ${JSON.stringify(unknown)}.`, {
      hint: didYouMean(unknown, NAMES),
    });
  }
  return { ...stored };
}

/** The variable by which open-cursor's users chose who runs the tools. */
function fromToolLoopMode(mode: string | undefined): Partial<Settings> {
  if (!mode) return {};
  if (mode === "opencode") return { tools: "host" };
  if (mode === "off") return { tools: "cursor" };
  throw new CursorxError("settings", `CURSOR_ACP_TOOL_LOOP_MODE must be opencode or off, not ${JSON.stringify(mode)}.`);
}

function oneOf<const T extends string>(values: T[]): { schema: v.GenericSchema<unknown, T>; expected: string } {
  return { schema: v.picklist(values), expected: `one of ${values.join(", ")}` };
}

function variableOf(name: Name): string {
  return `CURSORX_${spell(name, "_").toUpperCase()}`;
}

function spell(name: Name, separator: string): string {
  return name.replace(/[A-Z]/g, (capital) => separator + capital.toLowerCase());
}
