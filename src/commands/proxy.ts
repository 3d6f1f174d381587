import { parse, resolve } from "node:path";
import { Bridge } from "../bridge/bridge.ts";
import { CursorxError } from "../core/errors.ts";
import { type Env, realDirectory } from "../core/folders.ts";
import { printable } from "../core/printable.ts";
import { APPROVALS, type Settings } from "../core/settings.ts";
import { onTermination } from "../core/signals.ts";
import { Cli } from "../cursor/cli.ts";
import type { Cursor } from "../cursor/session.ts";
import type { Engine } from "../engine/engine.ts";
import { startProxy } from "../proxy/server.ts";
import { newToken, storedToken, tokenFile } from "../proxy/token.ts";
import { defineCommand } from "./shared/command.ts";
import { BUDGET_FLAGS, CURSOR_FLAGS } from "./shared/cursor-flags.ts";
import { preparer } from "./shared/engine.ts";

const DEFAULT_PORT = 32125;

export default defineCommand({
  flags: {
    port: {
      type: "string",
      valueHint: "n",
      description: `Listen on this port of 127.0.0.1 (default: ${DEFAULT_PORT})`,
    },
    cwd: { type: "string", valueHint: "dir", description: "Work in this directory, unless a request names one" },
    model: { type: "string", short: "m", valueHint: "id", description: "Use this model, unless a request names one" },
    tools: {
      type: "string",
      options: ["host", "cursor"],
      description: "Use the client's tools (host, the default) or Cursor's own",
    },
    approve: {
      type: "string",
      options: APPROVALS,
      description: "Allow all or none of Cursor's permission requests",
    },
    managed: { type: "boolean", description: "Print the address as JSON, and exit when stdin closes" },
    ...BUDGET_FLAGS,
    ...CURSOR_FLAGS,
  },
  async run({ flags, env }) {
    const { managed = false } = flags;
    const port = parsePort(flags.port ?? String(managed ? 0 : DEFAULT_PORT));
    const cwd = findWorkspace(flags.cwd);
    const { settings, ...serving } = await prepareBridge(flags, env);
    // A managed proxy has one client, which reads the token from a pipe, so none need be stored.
    const token = settings.token ?? (managed ? newToken() : await storedToken(tokenFile(env)));
    try {
      await using proxy = startProxy({ ...serving, settings, token, port, cwd, log: managed ? undefined : logLine });
      const stopped = stopRequest(managed);
      const tokenPlace = settings.token ? "your `token` setting" : `the token in ${tokenFile(env)}`;
      console.log(managed ? JSON.stringify({ url: proxy.url, token }) : greeting(proxy.url, tokenPlace, cwd));
      if (!managed) void warnIfCliIsMissing(env);
      return await stopped;
    } finally {
      await serving.bridge.close();
    }
  },
});

/** Makes the engine and the bridge for a proxy. It starts nothing. */
export async function prepareBridge(...args: Parameters<typeof preparer>): Promise<{
  settings: Settings;
  cursor: Cursor;
  engine: Engine;
  bridge: Bridge;
  refreshBudgets: () => Promise<unknown>;
}> {
  const current = preparer(...args);
  const { settings, cursor, engine } = await current();
  const bridge = new Bridge(engine);
  // While `config.json` is half edited, the last budgets hold.
  return { settings, cursor, engine, bridge, refreshBudgets: () => current().catch(() => {}) };
}

/** The proxy serves all the same, and finds a CLI that is installed later. */
async function warnIfCliIsMissing(env: Env): Promise<void> {
  await new Cli({ env }).command().catch((error: unknown) => {
    logLine(`Warning: ${printable(CursorxError.from(error).describe())}`);
  });
}

function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new CursorxError("usage", `--port must be a number from 0 to 65535, not ${JSON.stringify(text)}.`);
}

/** A service manager starts programs in the root directory, which nobody means as a workspace. */
function findWorkspace(flag: string | undefined): string | undefined {
  const path = realDirectory(flag ?? ".");
  if (!path) throw new CursorxError("usage", `--cwd must be a directory, and ${resolve(flag ?? ".")} is none.`);
  return flag === undefined && path === parse(path).root ? undefined : path;
}

function greeting(url: string, tokenPlace: string, cwd: string | undefined): string {
  return [
    `Base URL   ${url}/v1`,
    `API key    ${tokenPlace}`,
    `Workspace  ${cwd ?? "none: each request must name its own in x-opencode-directory"}`,
  ]
    .map((line) => printable(line).replaceAll("\n", " "))
    .join("\n");
}

/** Waits a tick, so that the end of the reply goes out first. */
function logLine(line: string): void {
  setImmediate(() => console.warn("%s %s", new Date().toTimeString().slice(0, 8), line));
}

/** Resolves to the exit code. A second signal finds no handler, and ends the process at once. */
async function stopRequest(managed: boolean): Promise<number> {
  const { promise, resolve } = Promise.withResolvers<number>();
  using _ = onTermination((signal) => resolve(signal === "SIGINT" ? 130 : 0));
  if (!managed) return await promise;

  // The end of stdin is the one sign of the parent's death that a SIGKILL cannot suppress.
  // It is not read through `process.stdin`, which would load Node's streams for this alone.
  const stdin = Bun.stdin.stream().getReader();
  const drain = async (): Promise<void> => {
    while (!(await stdin.read()).done);
  };
  const ended = (): void => resolve(0);
  drain().then(ended, ended);
  return await promise.finally(() => stdin.cancel().catch(() => {}));
}
