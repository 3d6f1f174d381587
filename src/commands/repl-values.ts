/** Reading the values of `--schema`, `--instructions` and `--mcp-config`. */
import * as v from "valibot";
import { MCP_SERVER } from "../agent/options.ts";
import { toAnswerSchema } from "../agent/schemas.ts";
import { MAX_CONFIG_BYTES, parseConfig } from "../core/config-file.ts";
import { CursorxError } from "../core/errors.ts";
import { describeFileError, readStrictText } from "../core/files.ts";
import { type Env, expandHome, foldersOf } from "../core/folders.ts";
import type { McpServer } from "../cursor/session.ts";
import type { JsonSchema } from "../engine/constraints.ts";
import { isObject, type JsonObject, objectOrEmpty } from "../wire/json.ts";

const MAX_SCHEMA_BYTES = 2 ** 20;

/** As Cursor spells a variable, `${env:NAME}`, or as Claude Code does, `${NAME}` and `${NAME:-default}`. */
const VARIABLE = /\$\{(?:env:)?(\w+)(?::-([^}]*))?\}/g;

/** Takes a file's path or the JSON itself, with or without comments. */
export async function readSchema(given: string, env: Env): Promise<JsonSchema> {
  const isInline = /^\s*([{[]|\/[/*].*\{)/s.test(given);
  const subject = isInline ? "the schema" : `the schema ${given}`;
  let parsed: unknown;
  try {
    parsed = parseConfig(isInline ? given : await readStrictText(expandHome(given, env), MAX_SCHEMA_BYTES));
    if (!isObject(parsed)) throw new Error("it is not a JSON object");
  } catch (cause) {
    throw unreadable(subject, cause);
  }
  return toAnswerSchema(parsed, subject);
}

/** Takes the text itself, or `@` and the file that holds it. */
export async function readInstructions(given: string, env: Env): Promise<string> {
  if (!given.startsWith("@")) return given;
  return readStrictText(expandHome(given.slice(1), env), MAX_CONFIG_BYTES).catch((cause: unknown) => {
    throw unreadable(`the instructions in ${given.slice(1)}`, cause);
  });
}

/** Reads a file in the form of Cursor's `mcp.json`. An error quotes no value, since one may be a key. */
export async function readMcpConfig(file: string, env: Env, cwd: string): Promise<McpServer[]> {
  const variables: Env = { ...env, workspaceFolder: cwd, userHome: foldersOf(env).home };
  try {
    const { mcpServers } = objectOrEmpty(parseConfig(await readStrictText(expandHome(file, env), MAX_CONFIG_BYTES)));
    if (!isObject(mcpServers)) throw new Error('it has no object "mcpServers"');
    return Object.entries(mcpServers).flatMap(([name, entry]) => {
      const { description: _description, disabled, ...fields } = objectOrEmpty(entry);
      return disabled === true ? [] : parseServer(name, expandValues(fields, variables));
    });
  } catch (cause) {
    throw unreadable(`the MCP servers in ${file}`, cause);
  }
}

function unreadable(subject: string, cause: unknown): CursorxError {
  return new CursorxError("usage", `Cannot read ${subject}: ${describeFileError(cause)}.`, { cause });
}

function parseServer(name: string, { type, ...fields }: JsonObject): McpServer {
  const server = `the server ${JSON.stringify(name)}`;
  if (type === "sse" || type === "ws")
    throw new Error(`${server} uses ${type}, and only http and stdio can be passed on`);
  const [remote, local] = MCP_SERVER.options;
  const result = v.safeParse("url" in fields ? remote : local, { ...fields, name });
  if (result.success) return result.output;
  const [{ expected, path }] = result.issues;
  const field = JSON.stringify(path?.[0].key);
  if (field === '"name"') throw new Error(`${server} needs another name`);
  if (expected !== "never") throw new Error(`${server} has no valid ${field}`);
  throw new Error(`${server} has the field ${field}, but may have only url and headers, or command, args and env`);
}

/** Fills the variables in. A number or a boolean, such as a port among the arguments, becomes text. */
function expandValues(fields: JsonObject, variables: Env): JsonObject {
  const expand = (_whole: string, name: string, fallback: string | undefined): string => {
    const found = variables[name] ?? fallback;
    if (typeof found !== "string") throw new Error(`the variable ${name} is not set`);
    return found;
  };
  return JSON.parse(JSON.stringify(fields), (_key, value: string | number | boolean | object | null) =>
    typeof value === "object" ? value : String(value).replace(VARIABLE, expand),
  ) as JsonObject;
}
