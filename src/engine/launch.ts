import { hexDigest } from "../core/digest.ts";
import type { Env } from "../core/folders.ts";
import type { HostTool } from "../core/message.ts";
import { type Cursor, isSealed, type SessionOptions } from "../cursor/session.ts";

/** What a session is wanted for, in terms that know no host. */
export interface Launch extends Omit<SessionOptions, "resume" | "signal"> {
  /** With a list, even an empty one, the session gets our MCP server, whose calls are always allowed. */
  tools?: readonly HostTool[];
}

/** Digests the launch's part of `launchKey`. A sealed session works in a private folder, so any project will do. */
export function digestOfLaunch({ cwd, credentials, policy, mcpServers, ephemeral, tools }: Launch): string {
  const workspace = isSealed(policy) ? undefined : cwd;
  return hexDigest(JSON.stringify([workspace, credentials, policy, mcpServers, Boolean(ephemeral), Boolean(tools)]));
}

/** Digests all that a running process cannot change, so that a process with the same key can serve the launch. */
export async function launchKey(launch: Launch, { cursor, env }: { cursor: Cursor; env: Env }): Promise<string> {
  const variables = Object.entries(env).sort(([a], [b]) => (a < b ? -1 : 1));
  return hexDigest(JSON.stringify([digestOfLaunch(launch), await cursor.rulesDigest(launch), variables]));
}
