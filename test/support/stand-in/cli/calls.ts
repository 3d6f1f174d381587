import type { McpResult } from "./mcp-client.ts";

/** A use of a tool. Paths are absolute. */
export type Call =
  | { tool: "read" | "delete" | "ls"; path: string }
  | { tool: "write"; path: string; content: string }
  | { tool: "edit"; path: string; oldText: string; newText: string }
  | { tool: "shell"; command: string }
  | { tool: "grep" | "glob"; pattern: string; path: string }
  | { tool: "fetch"; url: string }
  | { tool: "search"; term: string }
  | { tool: "mcp"; server: string; name: string; args: Record<string, unknown> };

/** A rule denies a call; the client, or the lack of anyone to ask, rejects it. */
export interface Outcome {
  status: "ran" | "error" | "denied" | "rejected";
  /** What the model is told. */
  text: string;
  change?: { before?: string; after: string };
  exit?: { exitCode: number; stdout: string; stderr: string };
  files?: string[];
  matches?: { file: string; lineNumber: number; content: string }[];
  mcp?: McpResult;
}

/** Most models put a newline in their ids. */
export function newCallId(index: number): string {
  return `call-${crypto.randomUUID()}-${index}\nfc_${crypto.randomUUID()}_0`;
}
