import * as v from "valibot";
import type { Env } from "../core/folders.ts";
import { ON_OR_OFF, oneOf, type OptionRule, validateOptions } from "../core/option-rules.ts";
import { type Approve, type Backend, SETTING_RULES } from "../core/settings.ts";
import { checkRules } from "../cursor/permission-rules.ts";
import { SERVER_NAME } from "../cursor/prompts.ts";
import type { McpServer, Mode } from "../cursor/session.ts";
import { requireSupportedRuntime } from "../wire/runtime.ts";
import type { FunctionTool } from "./function-tools.ts";
import type { Hooks } from "./hooks.ts";
import type { Schema } from "./schemas.ts";

export const MODES = ["agent", "plan", "ask"] as const satisfies Mode[];

/** Each option beats the environment, which beats cursorx's `config.json`. */
export interface CursorAgentOptions<Schemas extends readonly Schema[] = readonly Schema[]> {
  /** The workspace. The default is the current directory. */
  cwd?: string;
  /** Any id that `cursorx models` accepts. */
  model?: string;
  /** Other names for models, each with the id that it stands for. */
  aliases?: Readonly<Record<string, string>>;
  /** The models that a turn goes on with, in order, when the plan no longer covers its own. */
  fallbackModels?: readonly string[];
  mode?: Mode;
  /** A key beats a token. With neither, the environment's are used, and then the CLI's own login. */
  apiKey?: string;
  authToken?: string;
  /** Answers Cursor's permission requests. `ask` goes to the hooks, and without one means no. */
  approve?: Approve;
  /** No write and no shell, whatever `approve` says. */
  readOnly?: boolean;
  /** Cursor's permission rules, such as `Shell(git)`, beside the user's own. A deny always wins. */
  allow?: readonly string[];
  deny?: readonly string[];
  /** Lets Cursor start in a project that brings hooks of its own. */
  trust?: boolean;
  /** Given to the model at the start of each conversation. */
  instructions?: string;
  tools?: { readonly [Index in keyof Schemas]: FunctionTool<Schemas[Index]> };
  /** How many Cursor processes may run at once. Without it there is no limit, whatever the setting of that name says. */
  maxAgents?: number;
  /** Budgets. 0 switches one off. */
  maxPromptsPerHour?: number;
  maxToolCalls?: number;
  mcpServers?: readonly McpServer[];
  hooks?: Hooks;
  backend?: Backend;
  /** Stands in for `process.env`, here and in the CLI. */
  env?: Env;
}

export interface PromptOptions<S extends Schema = Schema> {
  /** For this prompt only. */
  model?: string;
  /** The answer must be JSON that fits it, and is given as `value`. */
  schema?: S;
  /** PNG, JPEG, GIF or WebP: a path, which if relative starts at the agent's `cwd`, or the bytes. */
  images?: readonly (string | Uint8Array)[];
  /** An abort ends the turn with the stop reason `cancelled`. */
  signal?: AbortSignal;
}

const text = v.pipe(v.string(), v.nonEmpty());
const texts = v.optional(v.record(v.string(), v.string()));
const serverName = v.pipe(text, v.notValue(SERVER_NAME));
export const MCP_SERVER = v.union([
  v.strictObject({ name: serverName, url: v.pipe(text, v.url(), v.regex(/^https?:/i)), headers: texts }),
  v.strictObject({ name: serverName, command: text, args: v.optional(v.array(v.string())), env: texts }),
]);
// ArkType's schemas are functions.
const schema = v.custom((value) => Object(value) === value && !Array.isArray(value));
const tool = v.object({
  name: v.pipe(text, v.regex(/^[\w-]{1,64}$/)),
  description: v.string(),
  schema,
  run: v.function(),
});
const tools = v.pipe(
  v.array(tool),
  v.check((list) => new Set(list.map(({ name }) => name)).size === list.length),
);

const rule = (schema: v.GenericSchema, expected: string): OptionRule => ({ schema, expected });
const credential = rule(text, "text that is not empty");
const permissionRules = rule(v.array(v.string()), "a list of rules, such as Shell(git)");
const object = rule(v.object({}), "an object");
const { model, aliases, fallbackModels, approve, backend, maxAgents, maxPromptsPerHour, maxToolCalls } = SETTING_RULES;

const AGENT_OPTIONS: Record<keyof CursorAgentOptions, OptionRule> = {
  cwd: rule(text, "a path"),
  model,
  aliases,
  fallbackModels,
  mode: oneOf(MODES),
  apiKey: credential,
  authToken: credential,
  approve,
  readOnly: ON_OR_OFF,
  allow: permissionRules,
  deny: permissionRules,
  trust: ON_OR_OFF,
  instructions: rule(v.string(), "text"),
  tools: rule(
    tools,
    "a list of { name, description, schema, run }, with distinct names of up to 64 letters, digits, _ and -",
  ),
  maxAgents,
  maxPromptsPerHour,
  maxToolCalls,
  mcpServers: rule(
    v.array(MCP_SERVER),
    `a list of { name, url, headers? } or { name, command, args?, env? }, none named ${SERVER_NAME}`,
  ),
  hooks: object,
  backend,
  env: object,
};

const hook = rule(v.function(), "a function");
const HOOKS: Record<keyof Hooks, OptionRule> = {
  beforeProcessStart: hook,
  wrapCommand: hook,
  onOpaqueToolCall: hook,
  onPermission: hook,
  onPlan: hook,
  onQuestion: hook,
};

const PROMPT_OPTIONS: Record<keyof PromptOptions, OptionRule> = {
  model,
  schema: rule(schema, "a JSON Schema or a Standard Schema"),
  images: rule(v.array(v.union([text, v.instance(Uint8Array)])), "a list of paths or Uint8Arrays"),
  signal: rule(v.instance(AbortSignal), "an AbortSignal"),
};

/** Types do not reach every caller, and a misspelt `readOnly` must not pass in silence. */
export function checkOptions(options: CursorAgentOptions): void {
  requireSupportedRuntime();
  check("option", options, AGENT_OPTIONS);
  check("hook", options.hooks ?? {}, HOOKS);
  checkRules([...(options.allow ?? []), ...(options.deny ?? [])]);
}

export function checkPromptOptions(options: PromptOptions): void {
  check("option", options, PROMPT_OPTIONS);
}

function check(noun: string, given: object, rules: Record<string, OptionRule>): void {
  validateOptions(given, rules, {
    code: "usage",
    subject: (name) => `The ${name} ${noun}`,
    unknown: (name) => `Unknown ${noun} ${name}.`,
  });
}
