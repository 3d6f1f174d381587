import { homedir } from "node:os";
import { basename, join } from "node:path";
import { McpClient, type ServerEntry } from "./mcp-client.ts";
import { readJson } from "./profile.ts";
import type { Run } from "./run.ts";
import { gitRootOf } from "./workspace.ts";

export interface ConfiguredServer extends ServerEntry {
  needsApproval: boolean;
}

/** The user's and the project's servers, but for those switched off in the data folder, under the git root's slug. */
export function configuredServers({ profile, quirks }: Run, cwd: string): ConfiguredServer[] {
  const heedless = Array.isArray(quirks.ignoresFence) && quirks.ignoresFence.includes("mcp");
  const disabled = (!heedless && readJson<string[]>(profile.projectFile(gitRootOf(cwd), "mcp-disabled.json"))) || [];
  const servers = [...serversIn(join(homedir(), ".cursor"), false), ...serversIn(join(cwd, ".cursor"), true)];
  return servers.filter(({ name }) => !disabled.includes(name));
}

export function pluginServers({ flags, quirks }: Run): ConfiguredServer[] {
  return (flags["plugin-dir"] ?? []).flatMap((folder) =>
    serversIn(folder, quirks.pluginsNeedApproval ?? false).map((server) => ({
      ...server,
      name: `plugin-${basename(folder)}-${server.name}`,
    })),
  );
}

export function isApproved({ profile }: Run, cwd: string, { name, needsApproval }: ConfiguredServer): boolean {
  if (!needsApproval) return true;
  return (readJson<string[]>(profile.projectFile(gitRootOf(cwd), "mcp-approvals.json")) ?? []).includes(name);
}

/** A server that cannot be greeted is silently absent. */
export async function connectAll(servers: ServerEntry[]): Promise<McpClient[]> {
  const attempts = await Promise.allSettled(servers.map((server) => McpClient.connect(server)));
  return attempts.flatMap((attempt) => (attempt.status === "fulfilled" ? [attempt.value] : []));
}

function serversIn(folder: string, needsApproval: boolean): ConfiguredServer[] {
  const servers = readJson<{ mcpServers?: Record<string, object> }>(join(folder, "mcp.json"))?.mcpServers ?? {};
  return Object.entries(servers).map(([name, entry]) => ({
    ...(JSON.parse(JSON.stringify(entry), expanded) as object),
    name,
    needsApproval,
  }));
}

function expanded(_key: string, value: unknown): unknown {
  if (typeof value !== "string") return value;
  return value.replaceAll(/\$\{env:(\w+)\}/g, (_, name: string) => process.env[name] ?? "");
}
