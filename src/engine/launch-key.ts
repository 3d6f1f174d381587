import { hash } from "node:crypto";
import type { HostTool } from "../core/message.ts";
import type { SessionOptions } from "../cursor/session.ts";

/** What a session is wanted for, in terms that know no host. */
export interface Launch extends Omit<SessionOptions, "resume" | "signal"> {
  /** If it is set, even to none, the session gets our MCP server, whose calls are always allowed. */
  tools?: readonly HostTool[];
}

/** Digests the part of a launch that a running process cannot change. */
export function digestOfLaunch({ cwd, credentials, policy, mcpServers, tools }: Launch): string {
  return hash("sha256", JSON.stringify([cwd, credentials, policy, mcpServers, tools !== undefined]));
}
