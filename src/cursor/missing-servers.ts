import { basename, dirname, resolve } from "node:path";
import type { Env } from "../core/folders.ts";
import { findProgram } from "../wire/programs.ts";
import type { McpServer } from "./session.ts";

/** Gives a notice for each MCP server whose command is missing, since Cursor drops such a server without a word. */
export function findMissingServers(servers: readonly McpServer[], env: Env, cwd: string): string[] {
  return servers.flatMap((server) => {
    if ("url" in server) return [];
    const { name, command } = server;
    const place = basename(command) === command ? { ...env, ...server.env } : { PATH: dirname(resolve(cwd, command)) };
    if (findProgram(basename(command), place)) return [];
    return `The command of the MCP server ${JSON.stringify(name)} was not found, so its tools will be missing.`;
  });
}
