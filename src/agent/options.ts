import { existsSync, realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import * as v from "valibot";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import type { Approve, Backend } from "../core/settings.ts";
import { didYouMean } from "../core/suggest.ts";
import type { McpServer, Mode, Policy } from "../cursor/session.ts";
import type { Hooks } from "./hooks.ts";

export const MODES = ["agent", "plan", "ask"] as const satisfies Mode[];
export const APPROVALS = ["ask", "all", "none"] as const satisfies Approve[];

/** Each option beats the environment, which beats cursorx's `config.json`. */
export interface CursorAgentOptions {
  /** The workspace. The default is the current directory. */
  cwd?: string;
  /** Any id that `cursorx models` accepts. */
  model?: string;
  mode?: Mode;
  /** A key beats a token. With neither, the environment's are used, and then the CLI's own login. */
  apiKey?: string;
  authToken?: string;
  /** Answers Cursor's permission requests. `ask` goes to the hooks, and without one means no. */
  approve?: Approve;
  /** No write and no shell, whatever `approve` says. */
  readOnly?: boolean;
  mcpServers?: readonly McpServer[];
  hooks?: Hooks;
  backend?: Backend;
  /** Stands in for `process.env`, here and in the CLI. */
  env?: Env;
}

export interface PromptOptions {
  /** PNG, JPEG, GIF or WebP: a path, which if relative starts at the agent's `cwd`, or the bytes. */
  images?: readonly (string | Uint8Array)[];
  /** An abort ends the turn with the stop reason `cancelled`. */
  signal?: AbortSignal;
}

const text = v.pipe(v.string(), v.nonEmpty());
const texts = v.optional(v.record(v.string(), v.string()));
const server = v.union([
  v.strictObject({ name: text, url: v.pipe(text, v.url()), headers: texts }),
  v.strictObject({ name: text, command: text, args: v.optional(v.array(v.string())), env: texts }),
]);

type Rules<T> = Record<keyof T, [schema: v.GenericSchema, expected: string]>;

const oneOf = (values: readonly string[]): [v.GenericSchema, string] => [
  v.picklist(values),
  `one of ${values.join(", ")}`,
];

const OPTION_RULES: Rules<CursorAgentOptions> = {
  cwd: [text, "a path"],
  model: [text, "a model id"],
  mode: oneOf(MODES),
  apiKey: [text, "text that is not empty"],
  authToken: [text, "text that is not empty"],
  approve: oneOf(APPROVALS),
  readOnly: [v.boolean(), "true or false"],
  mcpServers: [v.array(server), "a list of { name, url, headers? } or { name, command, args?, env? }"],
  hooks: [v.object({}), "an object"],
  backend: oneOf(["acp", "print"]),
  env: [v.object({}), "an object"],
};

const hook: [v.GenericSchema, string] = [v.function(), "a function"];
const HOOK_RULES: Rules<Hooks> = {
  beforeProcessStart: hook,
  wrapCommand: hook,
  onOpaqueToolCall: hook,
  onPermission: hook,
  onPlan: hook,
  onQuestion: hook,
};

const PROMPT_RULES: Rules<PromptOptions> = {
  images: [v.array(v.union([text, v.instance(Uint8Array)])), "a list of paths or Uint8Arrays"],
  signal: [v.instance(AbortSignal), "an AbortSignal"],
};

/** Types do not reach every caller, and a misspelt `readOnly` must not pass in silence. */
export function checkOptions(options: CursorAgentOptions): void {
  check("option", options, OPTION_RULES);
  check("hook", options.hooks ?? {}, HOOK_RULES);
}

export function checkPromptOptions(options: PromptOptions): void {
  check("option", options, PROMPT_RULES);
}

function check(noun: string, given: object, rules: Record<string, [v.GenericSchema, string]>): void {
  for (const [name, value] of Object.entries(given)) {
    if (!Object.hasOwn(rules, name)) {
      throw new CursorxError("usage", `Unknown ${noun} ${name}.`, { hint: didYouMean(name, Object.keys(rules)) });
    }
    const [schema, expected] = rules[name]!;
    if (!v.is(v.optional(schema), value)) throw new CursorxError("usage", `The ${name} ${noun} must be ${expected}.`);
  }
}

/** The real path of an existing directory, so that one workspace has one name. */
export function workspaceAt(path = "."): string {
  if (existsSync(path) && statSync(path).isDirectory()) return realpathSync(path);
  throw new CursorxError("usage", `There is no directory ${resolve(path)}.`);
}

export function policyOf(approve: Approve | undefined, readOnly = false): Policy {
  return { approve, fenced: readOnly ? ["shell", "write"] : [] };
}
