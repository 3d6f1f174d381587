import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { RpcError } from "../rpc.ts";
import type { Call, Outcome } from "./calls.ts";
import { cleanups } from "./lifetime.ts";
import type { McpClient } from "./mcp-client.ts";
import { writeText } from "./profile.ts";
import type { Run } from "./run.ts";

export interface Workplace {
  run: Run;
  cwd: string;
  servers: McpClient[];
  signal: AbortSignal;
  /** Whether an image in an MCP result reaches the model, which is known of print mode only. */
  showsImages: boolean;
}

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

/** The file before and after a call that changes it. */
export function changeOf(call: Call & { path: string }): NonNullable<Outcome["change"]> {
  if (call.tool === "write" && !existsSync(call.path)) return { after: call.content };
  const before = readFileSync(call.path, "utf8");
  if (call.tool !== "edit") return { before, after: call.tool === "write" ? call.content : "" };
  if (!before.includes(call.oldText)) throw new Error("The string to replace was not found in the file.");
  return { before, after: before.replace(call.oldText, () => call.newText) };
}

async function effect(call: Call, place: Workplace): Promise<Omit<Outcome, "status">> {
  switch (call.tool) {
    case "read":
      return { text: readFileSync(call.path, "utf8") };
    case "write":
    case "edit": {
      const change = changeOf(call);
      writeText(call.path, change.after);
      return { text: `Wrote contents to ${call.path}`, change };
    }
    case "delete": {
      const change = changeOf(call);
      rmSync(call.path);
      return { text: `Deleted ${call.path}`, change };
    }
    case "ls":
    case "glob": {
      const files = call.tool === "glob" ? filesIn(call.path, call.pattern) : readdirSync(call.path).sort();
      return { text: files.join("\n"), files };
    }
    case "grep": {
      const matches = grep(call.path, new RegExp(call.pattern));
      return { text: matches.map((hit) => `${hit.file}:${hit.lineNumber}:${hit.content}`).join("\n"), matches };
    }
    case "shell":
      return shell(call.command, place);
    case "fetch":
      return { text: `The page at ${call.url}` };
    case "search":
      return { text: `Results for ${call.term}` };
    case "mcp":
      return mcp(call, place);
  }
}

function filesIn(folder: string, pattern: string): string[] {
  return [...new Bun.Glob(pattern.includes("/") ? pattern : `**/${pattern}`).scanSync(folder)].sort();
}

function grep(folder: string, pattern: RegExp): NonNullable<Outcome["matches"]> {
  return filesIn(folder, "*").flatMap((file) =>
    readFileSync(join(folder, file), "utf8")
      .split("\n")
      .flatMap((content, index) => (pattern.test(content) ? [{ file, lineNumber: index + 1, content }] : [])),
  );
}

/** A command inherits the whole environment and gets a process group of its own. */
async function shell(command: string, { run, cwd, signal }: Workplace): Promise<Omit<Outcome, "status">> {
  const child = Bun.spawn(["/bin/sh", "-c", command], { cwd, detached: true, stderr: "pipe" });
  const stop = () => {
    try {
      process.kill(-child.pid, "SIGKILL");
    } catch {
      // It has just ended by itself.
    }
  };
  run.director.noteCommand(child.pid, true);
  cleanups.add(stop);
  signal.addEventListener("abort", stop);
  const [stdout, stderr, exitCode] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  signal.removeEventListener("abort", stop);
  cleanups.delete(stop);
  run.director.noteCommand(child.pid, false);
  return { text: stdout + stderr + (exitCode ? `Exit code: ${exitCode}` : ""), exit: { exitCode, stdout, stderr } };
}

async function mcp(call: Call & { tool: "mcp" }, place: Workplace): Promise<Omit<Outcome, "status">> {
  const { run, cwd, servers, signal, showsImages } = place;
  const server = servers.find(({ name }) => name === call.server)!;
  const result = await server.call(call.name, call.args, run.quirks.mcpTimeoutMs ?? 60_000, signal);
  if (run.quirks.dropsMcpResults) return { text: "", mcp: result };
  const text = (result.content ?? [])
    .flatMap((block) => block.text ?? (showsImages && block.type === "image" ? `[image ${block.mimeType}]` : []))
    .join("\n");
  if (Buffer.byteLength(text) <= INLINE_RESULT_BYTES) return { text, mcp: result };
  const path = run.profile.projectFile(cwd, "agent-tools", `${crypto.randomUUID()}.txt`);
  writeText(path, text);
  return { text: `Large output has been written to: ${path}`, mcp: result };
}
