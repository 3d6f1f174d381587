import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Client, type ClientOptions, type ElicitResult } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import type { Report } from "../../src/mcp/results.ts";
import { binary } from "../support/binary.ts";
import type { Sandbox } from "../support/sandbox.ts";

type Box = Pick<Sandbox, "env" | "workspace">;

export interface ClientSetup {
  flags?: string[];
  /** The protocol's revision. The default is that of 2026. */
  era?: "2025" | "2026";
  name?: string;
  /** Plays the user. Without it the client cannot ask. */
  user?: (question: string) => ElicitResult | Promise<ElicitResult>;
  extensions?: ClientOptions["extensions"];
}

export const YES: ElicitResult = { action: "accept", content: { allow: true } };

/** The official client, on the compiled `cursorx mcp`. */
export async function connect(
  { env, workspace }: Box,
  { flags = [], era, name = "test", user, extensions }: ClientSetup = {},
) {
  const client = new Client(
    { name, version: "1.0.0" },
    {
      versionNegotiation: { mode: era === "2025" ? "legacy" : { pin: "2026-07-28" } },
      capabilities: user && { elicitation: {} },
      extensions,
    },
  );
  if (user) client.setRequestHandler("elicitation/create", ({ params }) => user(params.message));
  const transport = new StdioClientTransport({ command: await binary(), args: ["mcp", ...flags], env, cwd: workspace });
  await client.connect(transport);
  return {
    client,
    pid: transport.pid!,
    async call(
      tool: string,
      input: Record<string, unknown>,
      { _meta, ...options }: Parameters<Client["callTool"]>[1] & { _meta?: Record<string, unknown> } = {},
    ) {
      const { structuredContent, isError } = await client.callTool({ name: tool, arguments: input, _meta }, options);
      const report = structuredContent as Report;
      return { ...report, task: report?.tasks[0], isError };
    },
    [Symbol.asyncDispose]: () => client.close(),
  };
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
