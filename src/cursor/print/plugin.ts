/** No flag names an MCP configuration, but a plugin folder can hold one, and no file of the user's changes. */
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { writePrivate } from "../../core/files.ts";
import type { Profile } from "../profile.ts";
import type { McpServer } from "../session.ts";

/** The folder's and the manifest's. */
const NAME = "cursorx";

/** What Cursor calls one of the plugin's servers, in events and in permission rules. */
export function pluginServerId(name: string): string {
  return `plugin-${NAME}-${name}`;
}

/** Returns the folder. It holds the servers' secrets, so remove it after the run. */
export async function writePlugin(profile: Profile, servers: readonly McpServer[]): Promise<string> {
  const folder = join(profile.folder, NAME);
  const mcpServers = Object.fromEntries(servers.map(({ name, ...entry }) => [name, entry]));
  await Promise.all([
    writePrivate(join(folder, "mcp.json"), JSON.stringify({ mcpServers })),
    writePrivate(join(folder, ".cursor-plugin", "plugin.json"), JSON.stringify({ name: NAME })),
  ]);
  return folder;
}

export function removePlugin(profile: Profile): Promise<void> {
  return rm(join(profile.folder, NAME), { recursive: true, force: true });
}
