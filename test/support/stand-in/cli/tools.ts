import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { RpcError } from "../rpc.ts";
import type { Call, Change, Outcome } from "./calls.ts";
import type { Commands } from "./commands.ts";
import type { McpClient } from "./mcp-client.ts";
import { writeText } from "./profile.ts";
import type { Run } from "./run.ts";
import { search } from "./search.ts";
import type { Surface } from "./surface.ts";

export interface Workplace {
  run: Run;
  cwd: string;
  servers: McpClient[];
  commands: Commands;
  signal: AbortSignal;
  unfenced: boolean;
  surface: Surface;
}

type Effect = Omit<Outcome, "status">;

const INLINE_RESULT_BYTES = 40_000;

/** Carries out a call that is allowed to run. */
export async function perform(call: Call, place: Workplace): Promise<Outcome> {
  try {
    return { status: "ran", ...(await effect(call, place)) };
  } catch (error) {
    if (error instanceof RpcError) return { status: "error", text: `MCP error ${error.code}: ${error.message}` };
    const { code, message } = error as NodeJS.ErrnoException;
    return { status: "error", text: code === "ENOENT" ? "File not found" : message };
  }
}

/** Each file before and after a call that changes it. */
export function changesOf(call: Extract<Call, { tool: "write" | "edit" | "patch" | "delete" }>): Change[] {
  if (call.tool === "patch") return call.files.flatMap((file) => changesOf({ tool: "write", ...file }));
  const { path } = call;
  if (call.tool === "write" && !existsSync(path)) return [{ path, after: call.content }];
  const before = readFileSync(path, "utf8");
  if (call.tool !== "edit") return [{ path, before, after: call.tool === "write" ? call.content : "" }];
  if (!before.includes(call.oldText)) throw new Error("The string to replace was not found in the file.");
  return [{ path, before, after: before.replace(call.oldText, () => call.newText) }];
}

/** Above the limit, the model gets only the path of a file. */
export function spilled({ profile }: Run, cwd: string, text: string, limit: number): string {
  if (Buffer.byteLength(text) <= limit) return text;
  const path = profile.projectFile(cwd, "agent-tools", `${crypto.randomUUID()}.txt`);
  writeText(path, text);
  return `Large output has been written to: ${path}`;
}

async function effect(call: Call, place: Workplace): Promise<Effect> {
  switch (call.tool) {
    case "read":
      return { text: readFileSync(call.path, "utf8") };
    case "write":
    case "edit":
    case "patch": {
      const changes = changesOf(call);
      for (const { path, after } of changes) writeText(path, after);
      return { text: changes.map(({ path }) => `Wrote contents to ${path}`).join("\n"), changes };
    }
    case "delete": {
      const changes = changesOf(call);
      rmSync(call.path);
      return { text: `Deleted ${call.path}`, changes };
    }
    case "ls": {
      const files = readdirSync(call.path).sort();
      return { text: files.join("\n"), files };
    }
    case "glob":
    case "grep":
      return search(place.run, place.cwd, call, place.unfenced);
    case "lints":
      return { text: "No linter errors found." };
    case "shell":
      return shell(call, place);
    case "watch": {
      const { commands, signal, surface } = place;
      const matched = commands.printed(call.pattern, signal).then(() => `The output matched ${call.pattern}`);
      const overdue = surface.watchMs ? [Bun.sleep(surface.watchMs).then(() => "The command still runs.")] : [];
      return { text: await Promise.race([matched, ...overdue]) };
    }
    case "fetch":
      return { text: `The page at ${call.url}` };
    case "search":
      return { text: `Results for ${call.term}` };
    case "image":
      writeText(call.path, `A picture of ${call.description}`);
      return { text: `Saved the image to ${call.path}` };
    case "mcp":
      return mcp(call, place);
  }
}

/** A background command shows the exit code 0 at once. */
async function shell({ command, background }: Call & { tool: "shell" }, place: Workplace): Promise<Effect> {
  if (background) {
    place.commands.background(command);
    return { text: "The command runs in the background.", exit: { exitCode: 0, stdout: "", stderr: "" } };
  }
  const exit = await place.commands.complete(command, place.signal);
  return { text: exit.stdout + exit.stderr + (exit.exitCode ? `Exit code: ${exit.exitCode}` : ""), exit };
}

async function mcp(call: Call & { tool: "mcp" }, place: Workplace): Promise<Effect> {
  const { run, cwd, servers, signal, surface } = place;
  const { mcpTimeoutMs = 60_000, dropsMcpResults, refusesEmptyArguments } = run.quirks;
  if (refusesEmptyArguments && Object.keys(call.args).length === 0) throw new RpcError(-32602, "Missing arguments");
  const server = servers.find(({ name }) => name === call.server)!;
  const result = await server.call(call.name, call.args, mcpTimeoutMs, signal);
  if (dropsMcpResults) return { text: "", mcp: result };
  const blocks = (result.content ?? []).filter(({ type }) => surface.showsImages || type !== "image");
  const text = blocks.flatMap((block) => block.text ?? (block.type === "image" ? `[image ${block.mimeType}]` : []));
  const images = blocks.flatMap(({ type, mimeType = "", data = "" }) => (type === "image" ? { mimeType, data } : []));
  return { text: spilled(run, cwd, text.join("\n"), INLINE_RESULT_BYTES), images, mcp: result };
}
