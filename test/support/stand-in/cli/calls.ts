import type { ToolResult } from "../contract.ts";
import type { McpResult } from "./mcp-client.ts";

/** A use of a tool. Paths are absolute. */
export type Call =
  | { tool: "read" | "ls"; path: string }
  | { tool: "delete"; path: string }
  | { tool: "write"; path: string; content: string }
  | { tool: "edit"; path: string; oldText: string; newText: string }
  | { tool: "patch"; files: { path: string; content: string }[] }
  | { tool: "lints"; paths: string[] }
  | { tool: "shell"; command: string; background?: boolean }
  | { tool: "watch"; reason: string; pattern?: string }
  /** `aimed` if the model named the path. */
  | { tool: "grep" | "glob"; pattern: string; path: string; aimed: boolean }
  | { tool: "image"; description: string; path: string }
  | { tool: "fetch"; url: string }
  | { tool: "search"; term: string }
  | { tool: "mcp"; server: string; name: string; args: Record<string, unknown> };

export interface Change {
  path: string;
  before?: string;
  after: string;
}

/** A rule denies a call; the client, a hook, or the lack of anyone to ask, rejects it. */
export interface Outcome {
  status: "ran" | "error" | "denied" | "rejected";
  /** What the model is told. */
  text: string;
  images?: ToolResult["images"];
  /** A hook's, for rejecting it. */
  reason?: string;
  changes?: Change[];
  exit?: { exitCode: number; stdout: string; stderr: string };
  files?: string[];
  matches?: { file: string; lineNumber: number; content: string }[];
  mcp?: McpResult;
}

/** Most models put a newline in their ids. */
export function newCallId(index: number): string {
  return `call-${crypto.randomUUID()}-${index}\nfc_${crypto.randomUUID()}_0`;
}
