/** The values of `--instructions` and `--mcp-config`. */
import * as v from "valibot";
import { MCP_SERVER } from "../agent/options.ts";
import { MAX_CONFIG_BYTES, parseConfig } from "../core/config-file.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readStrictText } from "../core/files.ts";
import { type Env, expandHome, foldersOf } from "../core/folders.ts";
import { SERVER_NAME } from "../cursor/prompts.ts";
import type { McpServer } from "../cursor/session.ts";
import { isObject, objectOrEmpty } from "../wire/json.ts";

/** As Cursor spells a variable, `${env:NAME}`, or as Claude Code does, `${NAME}` and `${NAME:-default}`. */
const VARIABLE = /\$\{(?:env:)?(\w+)(?::-([^}]*))?\}/g;

/** The text itself, or after `@` the file that holds it. */
export async function readInstructions(given: string, env: Env): Promise<string> {
  if (!given.startsWith("@")) return given;
  try {
    return await readStrictText(expandHome(given.slice(1), env), MAX_CONFIG_BYTES);
  } catch (cause) {
    throw new CursorxError("usage", `Cannot read the instructions in ${given.slice(1)}: ${messageOf(cause)}.`, {
      cause,
    });
  }
}

/** Reads a file in the form of Cursor's `mcp.json`. An error quotes no value, since one may be a key. */
export async function readMcpConfig(file: string, env: Env, cwd: string): Promise<McpServer[]> {
  const variables: Env = { ...env, workspaceFolder: cwd, userHome: foldersOf(env).home };
  try {
    const { mcpServers } = objectOrEmpty(parseConfig(await readStrictText(expandHome(file, env), MAX_CONFIG_BYTES)));
    if (!isObject(mcpServers)) throw new Error('it has no object "mcpServers"');
    return Object.entries(mcpServers).flatMap(([name, entry]) => {
      const { type: _type, disabled, ...fields } = objectOrEmpty(entry);
      if (disabled === true) return [];
      const server = { ...(expandVariables(fields, variables) as object), name };
      if (v.is(MCP_SERVER, server)) return server;
      const forms = "only `url` and `headers`, or only `command`, `args` and `env`";
      throw new Error(`the server ${JSON.stringify(name)} must have ${forms}, and not be named ${SERVER_NAME}`);
    });
  } catch (cause) {
    throw new CursorxError("usage", `Cannot read the MCP servers in ${file}: ${messageOf(cause)}.`, { cause });
  }
}

function expandVariables(value: unknown, variables: Env): unknown {
  const expand = (_whole: string, name: string, fallback: string | undefined): string => {
    const found = variables[name] ?? fallback;
    if (typeof found !== "string") throw new Error(`the variable ${name} is not set`);
    return found;
  };
  return JSON.parse(JSON.stringify(value), (_key, each: unknown) =>
    typeof each === "string" ? each.replace(VARIABLE, expand) : each,
  );
}
