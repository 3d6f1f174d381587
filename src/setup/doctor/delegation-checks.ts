/** Whether Claude Code and Codex know `cursorx mcp`. Their own `mcp list` may start every server, so this reads their files. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { parseConfig } from "../../core/config-file.ts";
import { readRegularFile, strictText } from "../../core/files.ts";
import { codexFolder, type Env, foldersOf, listAncestry } from "../../core/folders.ts";
import { projectFolders } from "../../cursor/user-config.ts";
import { type JsonObject, objectOrEmpty } from "../../wire/json.ts";
import { type Finding, passed, skipped, warning } from "./checklist.ts";

/** One entry of a host's MCP servers. */
interface Entry {
  name: string;
  file: string;
  server: JsonObject;
}

/** Without these, a server under Codex has another login, CLI, deny rules or sessions than the user's terminal. */
const NEEDED_VARIABLES = [
  "CURSOR_API_KEY",
  "CURSOR_AUTH_TOKEN",
  "CURSOR_AGENT_PATH",
  "CURSOR_CONFIG_DIR",
  "XDG_CONFIG_HOME",
  "XDG_STATE_HOME",
];

/** Claude Code keeps much besides settings in `.claude.json`, so that outgrows the limit on other such files. */
const MAX_FILE_BYTES = 64 * 2 ** 20;

export async function checkDelegation(host: "codex" | "claude", env: Env, cwd: string): Promise<Finding> {
  let entries: Entry[];
  try {
    entries = await (host === "codex" ? readCodexServers(env, cwd) : readClaudeServers(env, cwd));
  } catch {
    // The parser's message may quote a key.
    return skipped(`Its settings cannot be read. \`${host} mcp list\` says why.`);
  }
  const entry = entries.find(({ server }) => startsCursorx(server));
  const add = `\`${host} mcp add cursor -- cursorx mcp\``;
  if (!entry) return skipped(`Not set up. ${add} lets it hand work to Cursor.`);

  const { name, file, server } = entry;
  const place = `the MCP server "${name}" in ${file}`;
  if (server.enabled === false) return skipped(`It is switched off, as ${place}.`);
  if (!Bun.which(String(server.command), { PATH: env.PATH, cwd })) {
    const hint = `Run \`${host} mcp remove ${name}\`, and then ${add}.`;
    return warning(`${String(server.command)} is not found, and ${place} starts it.`, hint);
  }
  const given = [server.env_vars, Object.keys(objectOrEmpty(server.env))].flat();
  const dropped = host === "codex" ? NEEDED_VARIABLES.filter((each) => env[each] && !given.includes(each)) : [];
  if (dropped.length === 0) return passed(`Set up as ${place}`);
  return warning(
    `Codex does not pass ${dropped.join(", ")} on to ${place}.`,
    `Add ${JSON.stringify(dropped)} to env_vars under [mcp_servers.${name}].`,
  );
}

function startsCursorx({ command, args }: JsonObject): boolean {
  const words = [command, args].flat().map(String);
  return words.includes("mcp") && words.slice(0, words.indexOf("mcp")).some((word) => word.includes("cursorx"));
}

async function readClaudeServers(env: Env, cwd: string): Promise<Entry[]> {
  const file = join(env.CLAUDE_CONFIG_DIR || foldersOf(env).home, ".claude.json");
  const { mcpServers, projects } = await readSettings(file, parseConfig);
  const entries = projectFolders(cwd).flatMap((folder) => {
    const project = objectOrEmpty(projects)[folder.replaceAll("\\", "/")];
    return listEntries(file, objectOrEmpty(project).mcpServers);
  });
  for (const shared of listAncestry(cwd).map((folder) => join(folder, ".mcp.json")))
    entries.push(...listEntries(shared, (await readSettings(shared, parseConfig)).mcpServers));
  return [...entries, ...listEntries(file, mcpServers)];
}

async function readCodexServers(env: Env, cwd: string): Promise<Entry[]> {
  const own = codexFolder(env);
  const entries: Entry[] = [];
  for (const folder of [...projectFolders(cwd).map((each) => join(each, ".codex")), own]) {
    const file = join(folder, "config.toml");
    entries.push(...listEntries(file, (await readSettings(file, Bun.TOML.parse)).mcp_servers));
  }
  return entries;
}

async function readSettings(file: string, parse: (text: string) => unknown): Promise<JsonObject> {
  return existsSync(file) ? objectOrEmpty(parse(strictText(await readRegularFile(file, MAX_FILE_BYTES)))) : {};
}

function listEntries(file: string, servers: unknown): Entry[] {
  return Object.entries(objectOrEmpty(servers)).map(([name, server]) => ({
    name,
    file,
    server: objectOrEmpty(server),
  }));
}
