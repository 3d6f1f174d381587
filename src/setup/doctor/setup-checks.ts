/** The checks that spend nothing: first those that only look at files, then those that start a program. */
import { existsSync } from "node:fs";
import { rm, rmdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { messageOf } from "../../core/errors.ts";
import { readText, writePrivate } from "../../core/files.ts";
import { type Env, foldersOf } from "../../core/folders.ts";
import type { Installation } from "../../core/installation.ts";
import { type Settings, settingsFile } from "../../core/settings.ts";
import { VERSION } from "../../core/version.ts";
import { accountStatus } from "../../cursor/account.ts";
import { Connection } from "../../cursor/acp/connection.ts";
import { Cli } from "../../cursor/cli.ts";
import { overridingVariable } from "../../cursor/credentials.ts";
import { quote } from "../../cursor/failures.ts";
import { CURSOR_VERSION } from "../../cursor/finder.ts";
import { describeWait } from "../../cursor/limits.ts";
import { withScratchProfile } from "../../cursor/profile.ts";
import { profilesFolder, sessionStorePath, WINDOWS_STORE_LIMIT } from "../../cursor/profile-folders.ts";
import { type HookEntry, readHooks } from "../../cursor/trust.ts";
import { ownMcpServers, readUserConfig } from "../../cursor/user-config.ts";
import type { JournalRow } from "../../engine/journal-queries.ts";
import { onlyObjects, stringOr } from "../../wire/json.ts";
import { findProgram } from "../../wire/programs.ts";
import { describeGit, NO_GIT } from "../../workspace/git.ts";
import { type Host, hostFilePath, readInstallation } from "../host-files.ts";
import { hostObstacles } from "../host-obstacles.ts";
import { failed, type Finding, passed, skipped, warning } from "./checklist.ts";
import { type CheckContext, inScratchProject, makeScratchFolder, type Target } from "./scratch-project.ts";
import { WORD_TOOL } from "./tasks.ts";

/** The first build that is known to load the MCP servers of an ACP session. */
const OLDEST_BUILD = "2026.09.02";

export function describeSettings({ backend, model }: Settings, env: Env): Finding {
  const file = settingsFile(env);
  return passed(`Backend ${backend}, model ${model}${existsSync(file) ? `; read ${file}` : ""}`);
}

export async function checkCursorConfig(env: Env, cwd: string): Promise<Finding> {
  const { allow, deny } = await readUserConfig(env, cwd);
  return passed(`Rules: ${allow.length} allow, ${deny.length} deny`);
}

/** Says who runs the tools in each way in, and so where the user's MCP servers and deny rules in Cursor apply. */
export async function checkToolsMode({ tools = "host" }: Settings, env: Env, cwd: string): Promise<Finding> {
  const [servers, { deny }] = await Promise.all([ownMcpServers(env, cwd), readUserConfig(env, cwd)]);
  const own = [servers.length > 0 && `MCP servers (${servers.join(", ")})`, deny.length > 0 && "deny rules"];
  const named = own.filter(Boolean).join(" and ");
  if (tools === "cursor") {
    return passed(`Cursor does${named && `, with your ${named}`}. Under \`cursorx run\`, the program runs its own`);
  }
  const split = "In the REPL and in scripts, Cursor does. A program such as Pi, OpenCode or Codex runs its own";
  if (!named) return passed(split);
  return warning(
    `${split}, so your Cursor ${named} do not apply in those programs.`,
    'Set them up in that program too. For Pi, OpenCode and the proxy, you can instead set "tools" to "cursor".',
  );
}

/** Cursor loads these hooks into every session. Only another `HOME` would stop that, and it could cost the login. */
export async function checkClaudeHooks(env: Env): Promise<Finding> {
  const file = join(foldersOf(env).home, ".claude", "settings.json");
  const entries = await readHooks(file).catch(() => undefined);
  if (!entries) return skipped(`${file} cannot be read.`);
  const hooks = entries.filter(({ key }) => key === "hooks").map(describeHooks);
  if (hooks.length === 0) return passed("None that Cursor would run too");
  return warning(
    `Cursor also runs the hooks in ${file}, so under \`cursorx run claude\` they may fire twice: ${hooks.join(", ")}.`,
    'If that does harm, start the hook\'s command with `[ -n "$CURSORX_RUN" ] && exit 0;`. cursorx sets that variable for Cursor, except on Windows.',
  );
}

/** Names an event and the programs that it starts. Their arguments may hold secrets, and are left out. */
function describeHooks({ name, value }: HookEntry): string {
  const commands = onlyObjects(value).flatMap(({ hooks }) =>
    onlyObjects(hooks).flatMap(({ command }) => stringOr(command, [])),
  );
  const programs = new Set(
    commands.flatMap((command) => /^\s*(?:[^\s=]*\/)?([\w.-]+)"?(?:\s|$)/.exec(command)?.[1] ?? []),
  );
  return programs.size > 0 ? `${name} (${[...programs].join(", ")})` : name;
}

export async function checkStateFolder(env: Env): Promise<Finding> {
  const { state } = foldersOf(env);
  const probe = join(profilesFolder(env), `${crypto.randomUUID()}.probe`);
  try {
    await writePrivate(probe, "");
    await rm(probe);
  } catch (cause) {
    const hint = "Make it a folder that you own, or set XDG_STATE_HOME to another place.";
    return failed(`Cannot write in ${state}: ${messageOf(cause)}.`, hint);
  }
  const open = process.platform !== "win32" && ((await stat(state)).mode & 0o077) !== 0;
  return open ? warning(`Other users have access to ${state}.`, "Set its mode to 700 with chmod.") : passed(state);
}

export function checkStorePath(env: Env): Finding {
  const { length } = sessionStorePath(env);
  if (length <= WINDOWS_STORE_LIMIT)
    return passed(`${length} of the ${WINDOWS_STORE_LIMIT} characters that Windows allows`);
  return failed(
    `Cursor would store sessions under a path of ${length} characters, and on Windows it can open ${WINDOWS_STORE_LIMIT}.`,
    "Set XDG_STATE_HOME to a folder with a short path, such as C:\\state.",
  );
}

export async function checkTempFolder(env: Env): Promise<Finding> {
  try {
    const folder = await makeScratchFolder(env);
    await rmdir(folder);
    return passed(dirname(folder));
  } catch (cause) {
    return failed(`Cannot make a temp folder: ${messageOf(cause)}.`, "Set TMPDIR to a folder that you can write in.");
  }
}

export async function checkGit(env: Env): Promise<Finding> {
  const git = await describeGit(env);
  if (!git) throw NO_GIT;
  return passed(`${git.version}, at ${git.path}`);
}

/** Compares the user's and the project's file with `current`, which is what `install` would write. */
export async function checkHost(host: Host, env: Env, cwd: string, current: () => Promise<string>): Promise<Finding> {
  const places = [
    { path: hostFilePath(host, env), install: `cursorx install ${host}` },
    { path: hostFilePath(host, env, cwd), install: `cursorx install ${host} --local` },
  ];
  const installed: string[] = [];
  for (const { path, install } of places) {
    const text = (await readText(path))?.replaceAll("\r\n", "\n");
    if (text === undefined) continue;
    const [wanted, found] = await Promise.all([current(), readInstallation(path)]);
    if (!Array.isArray(found?.command)) {
      return failed(`${path} is damaged, or was not written by cursorx.`, `Move it away, and run \`${install}\`.`);
    }
    if (text !== wanted) return failed(`${path} ${describeDifference(found, wanted)}.`, `Run \`${install}\`.`);
    installed.push(path);
  }
  if (installed.length === 0) return skipped(`Not installed. \`${places[0]!.install}\` adds it.`);

  const obstacles = await hostObstacles(host, env, cwd);
  if (obstacles.length > 0)
    return warning("It is current, but what another bridge left is in its way.", obstacles.join("\n"));
  return passed(installed.join(", "));
}

function describeDifference({ command, version }: Installation, wanted: string): string {
  if (!wanted.includes(JSON.stringify(command))) return `starts ${command.at(-1)}, not this cursorx`;
  if (version !== VERSION) return `is from cursorx ${version}, not ${VERSION}`;
  return "differs from what this cursorx installs";
}

export function describeFailures(rows: JournalRow[], days: number): Finding {
  if (rows.length === 0) return passed(`None in ${days} days`);
  const lines = rows.map(({ time, host, model, error, outcome }) => {
    return `${time.slice(0, 16).replace("T", " ")} UTC: ${error ?? outcome} in ${host}, on ${model}`;
  });
  return warning(lines.join("\n"), "`cursorx logs --failed` has more.");
}

/** A host that `cursorx run` starts needs nothing installed. */
export async function checkLaunchedHost(name: "codex" | "claude", context: CheckContext): Promise<Finding> {
  const { env, limits, signal } = context;
  const program = findProgram(name, env);
  if (!program) return skipped(`Not on the PATH, where \`cursorx run ${name}\` looks for it.`);
  const version = await new Cli({ env, limits }).readVersion([program], signal);
  if (!version) return warning(`${program} does not answer --version.`, "Install it again.");
  return passed(`${quote(version)} \`cursorx run ${name}\` starts ${program} on Cursor's models`);
}

export async function checkCli({ env }: CheckContext): Promise<Finding> {
  return passed((await new Cli({ env }).command()).join(" "));
}

export async function checkVersion({ env, limits, signal }: CheckContext): Promise<Finding> {
  const cli = new Cli({ env, limits });
  const version = await cli.readVersion(await cli.command(), signal);
  if (CURSOR_VERSION.test(version)) {
    if (version >= OLDEST_BUILD) return passed(version);
    return warning(
      `${version} is from before ${OLDEST_BUILD}, and may ignore a host's tools.`,
      "Run `cursor-agent update`. Cursor does not update itself when cursorx drives it over ACP.",
    );
  }
  const hint = "Install it again from https://cursor.com/cli, or set CURSOR_AGENT_PATH to the right program.";
  if (!version) return failed("The program does not answer --version.", hint);
  return warning(`This is not how Cursor writes a version: ${quote(version)}`, hint);
}

export async function checkLogin({ env, limits, signal }: CheckContext): Promise<Finding> {
  const { error } = await accountStatus({ env, limits, signal });
  if (error) throw error;
  return passed(`Signed in with ${overridingVariable(env) ?? "the CLI's own login"}`);
}

export function checkHandshake({ env, limits, signal }: CheckContext): Promise<Finding> {
  return withScratchProfile(env, async (profile) => {
    const startedAt = performance.now();
    const start = { kind: "acp", cwd: profile.folder, profile, signal };
    const connection = await Connection.open(new Cli({ env, limits }), start);
    const elapsed = Math.round(performance.now() - startedAt);
    await connection.close();
    return passed(`Answered in ${describeWait(elapsed)}`);
  });
}

/** The engine opens no session with tools unless Cursor greets its MCP server. */
export async function checkMcpContact(context: CheckContext, target: Target): Promise<Finding> {
  await inScratchProject(context, { ...target, model: "auto" }, (scratch) => scratch.connect({ tools: [WORD_TOOL] }));
  return passed("Cursor greeted cursorx's MCP server");
}
