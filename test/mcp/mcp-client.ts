import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Client, type ClientOptions, type ElicitResult } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import type { Report, TaskReport } from "../../src/mcp/results.ts";
import { binary, cursorx } from "../support/binary.ts";
import type { Sandbox } from "../support/sandbox.ts";

type Box = Pick<Sandbox, "env" | "workspace">;

export interface ClientSetup {
  flags?: string[];
  /** The default is that of 2026. */
  revision?: (typeof REVISIONS)[number];
  name?: string;
  /** Plays the user. Without it the client cannot ask. */
  user?: (question: string) => ElicitResult | Promise<ElicitResult>;
  extensions?: ClientOptions["extensions"];
}

export const REVISIONS = ["2025", "2026"] as const;
export const YES: ElicitResult = { action: "accept", content: { allow: true } };

/** The official client, on the compiled `cursorx mcp`. */
export async function connect(
  { env, workspace }: Box,
  { flags = [], revision, name = "test", user, extensions }: ClientSetup = {},
) {
  const client = new Client(
    { name, version: "1.0.0" },
    {
      versionNegotiation: { mode: revision === "2025" ? "legacy" : { pin: "2026-07-28" } },
      capabilities: user && { elicitation: {} },
      extensions,
    },
  );
  if (user) client.setRequestHandler("elicitation/create", ({ params }) => user(params.message));
  const transport = new StdioClientTransport({ command: await binary(), args: ["mcp", ...flags], env, cwd: workspace });
  await client.connect(transport);

  async function call(
    tool: string,
    input: Record<string, unknown>,
    { _meta, ...options }: Parameters<Client["callTool"]>[1] & { _meta?: Record<string, unknown> } = {},
  ) {
    const { structuredContent, isError } = await client.callTool({ name: tool, arguments: input, _meta }, options);
    const report = structuredContent as Report;
    return { ...report, task: report?.tasks[0], isError };
  }

  /** Calls `wait` until the task has ended. */
  async function finish(session: string): Promise<TaskReport | undefined> {
    const { task } = await call("wait", { session });
    return task?.state === "running" ? finish(session) : task;
  }

  return { client, call, finish, [Symbol.asyncDispose]: () => client.close() };
}

export async function listSessions({ env, workspace }: Box): Promise<{ name: string; state: string }[]> {
  return JSON.parse((await cursorx(["sessions", "--json"], { env, cwd: workspace })).stdout) as [];
}

export function writeFiles(folder: string, files: Record<string, string>): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
}

/** Makes the workspace a repository with one commit, of `files`. */
export function commitFiles({ env, workspace }: Box, files: Record<string, string>): void {
  writeFiles(workspace, files);
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "Start"]])
    Bun.spawnSync(["git", ...args], { env, cwd: workspace });
}
