import { existsSync } from "node:fs";
import { join } from "node:path";
import { exitOffline, familiesOf, signInOrExit } from "./account.ts";
import { variants } from "./catalog.ts";
import { SWITCHES, VALUED } from "./flags.ts";
import { exit, output } from "./lifetime.ts";
import { configuredServers, connectAll, isApproved } from "./mcp-servers.ts";
import { readJson, writeJson } from "./profile.ts";
import type { Run } from "./run.ts";
import { gitRootOf, START_UP_CACHE } from "./workspace.ts";

export const VERSION = "2026.11.22-57a4d17";
export const LOGIN_LINK = "https://cursor.com/loginDeepControl?challenge=stand-in&uuid=0&mode=login&redirectTarget=cli";
const EMAIL = "user@example.com";

/** Each returns what it prints last. */
export const SUBCOMMANDS: Record<string, (run: Run) => string | Promise<string>> = {
  models,
  status,
  whoami: status,
  about,
  login,
  logout,
  mcp,
  help,
  "create-chat": () => crypto.randomUUID(),
};

/** In a new config folder, `create-chat` has been seen to run on for over a minute. */
export function lingers({ quirks, words, profile }: Run): boolean {
  return quirks.lingers ?? (words[0] === "create-chat" && !existsSync(join(profile.configDir, START_UP_CACHE)));
}

async function models(run: Run): Promise<string> {
  await signInOrExit(run);
  run.profile.save();
  const current = run.profile.config().model?.modelId ?? "auto";
  const rows = familiesOf(run)
    .flatMap(variants)
    .map(({ id, label }) => {
      const marks = [id === current && "current", id === "auto" && "default"].filter(Boolean).join(", ");
      return `${id} - ${label}${marks && ` (${marks})`}`;
    });
  if (rows.length === 0) return "No models available for this account.";
  return ["Available models", "", ...rows, "", "Tip: use --model <id> to switch."].join("\n");
}

/** Describes the stored login alone, whatever key is set. */
function status({ quirks, flags }: Run): string {
  const signedIn = !quirks.signedOut;
  if (flags.format?.at(-1) !== "json") return signedIn ? `\x1b[32m✓\x1b[0m Logged in as ${EMAIL}` : "Not logged in";
  const userInfo = { email: EMAIL, userId: 1, createdAt: "2026-01-01T00:00:00.000Z" };
  const report = {
    status: signedIn ? "authenticated" : "unauthenticated",
    isAuthenticated: signedIn,
    hasAccessToken: signedIn,
    hasRefreshToken: signedIn,
    ...(signedIn ? { userInfo } : { message: "Not logged in" }),
  };
  return JSON.stringify(report, null, 2);
}

function about({ quirks, flags }: Run): string {
  const userEmail = quirks.signedOut ? null : EMAIL;
  if (flags.format?.at(-1) !== "json") {
    return `About Cursor CLI\n\nCLI Version         ${VERSION}\nUser Email          ${userEmail ?? "Not logged in"}`;
  }
  const report = {
    cliVersion: VERSION,
    latestStatus: "up_to_date",
    latestVersion: VERSION,
    model: "Auto",
    subscriptionTier: userEmail && "Pro",
    osPlatform: process.platform,
    osArch: process.arch,
    userEmail,
    terminalProgram: "unknown",
    shell: "sh",
    lastRequestId: null,
  };
  return JSON.stringify(report, null, 2);
}

async function login({ quirks, director, profile }: Run): Promise<string> {
  await output("Starting login process...\nAuthenticating with Cursor...\nWaiting for browser authentication...\n");
  if (process.env.NO_OPEN_BROWSER) await output(`Open a browser and navigate to this link: ${LOGIN_LINK}\n`);
  if (quirks.offline) await exitOffline();
  await director.setSignedOut(false);
  profile.save({ authInfo: { email: EMAIL, userId: 1, authId: "auth0|user_1", activeTeamId: quirks.loginTeamId } });
  return `✓ Logged in as ${EMAIL}`;
}

async function logout({ director, profile }: Run): Promise<string> {
  await director.setSignedOut(true);
  profile.save({ authInfo: undefined });
  return "✓ Logged out";
}

async function mcp(run: Run): Promise<string> {
  const [, action, id] = run.words;
  const cwd = process.cwd();
  if (id && (action === "enable" || action === "disable")) {
    const path = run.profile.projectFile(
      gitRootOf(cwd),
      action === "enable" ? "mcp-approvals.json" : "mcp-disabled.json",
    );
    writeJson(path, [...(readJson<string[]>(path) ?? []), id]);
    return action === "enable" ? `✓ Enabled and approved MCP server: ${id}` : `✓ Disabled MCP server: ${id}`;
  }
  if (action !== "list") return exit(1, `error: unknown command '${action}'`);
  const rows = configuredServers(run, cwd).map(async (server) => {
    if (!isApproved(run, cwd, server)) return `${server.name}: not loaded (needs approval)`;
    return `${server.name}: ${(await connectAll([server])).length > 0 ? "ready" : "Error: Connection failed"}`;
  });
  const none = "No MCP servers configured (expected in .cursor/mcp.json or ~/.cursor/mcp.json)";
  return (await Promise.all(rows)).join("\n") || none;
}

/** As in the real help, `acp` and the hidden flags go unmentioned. */
function help(): string {
  const options = [...SWITCHES, ...VALUED.map((name) => `${name} <value>`)].map((name) => `  --${name}`);
  const commands = Object.keys(SUBCOMMANDS).map((name) => `  ${name}`);
  const usage = "Usage: agent [options] [command] [prompt...]";
  return [usage, "", "Start the Cursor Agent", "", "Options:", ...options, "", "Commands:", ...commands].join("\n");
}
