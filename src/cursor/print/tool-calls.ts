import type { ToolCall, ToolKind } from "../../core/events.ts";
import { isObject, type JsonObject, stringOr } from "../../wire/json.ts";
import { callTitle, newCallId } from "../call-labels.ts";
import type { Rules } from "../policy.ts";
import { resultOf } from "./tool-results.ts";

interface CallShape {
  kind: ToolKind;
  /** Opens the title, and the first argument follows it. */
  label: string;
  /** The arguments worth showing. The rest is the CLI's bookkeeping, or a whole file. */
  shown: string[];
}

const SHAPES = new Map<string, CallShape>([
  ["shell", { kind: "shell", label: "", shown: ["command", "workingDirectory"] }],
  ["read", { kind: "read", label: "Read", shown: ["path"] }],
  ["edit", { kind: "edit", label: "Edit", shown: ["path"] }],
  ["write", { kind: "write", label: "Write", shown: ["path"] }],
  ["delete", { kind: "delete", label: "Delete", shown: ["path"] }],
  ["grep", { kind: "grep", label: "Grep", shown: ["pattern", "path"] }],
  ["glob", { kind: "glob", label: "Find", shown: ["globPattern", "targetDirectory"] }],
  ["ls", { kind: "ls", label: "List", shown: ["path"] }],
  ["webFetch", { kind: "fetch", label: "Web Fetch", shown: ["url"] }],
  ["webSearch", { kind: "search", label: "Web Search", shown: ["searchTerm"] }],
  ["updateTodos", { kind: "todo", label: "Update todos", shown: [] }],
  ["task", { kind: "task", label: "Task:", shown: ["description", "prompt"] }],
  ["readLints", { kind: "other", label: "Read Lints", shown: [] }],
  ["generateImage", { kind: "other", label: "Generate image", shown: ["filePath", "description"] }],
  ["getMcpTools", { kind: "other", label: "Look up MCP tool", shown: ["toolName", "pattern"] }],
]);

const OUR_NAMES: Record<string, string> = { globPattern: "pattern", targetDirectory: "path" };
const SUFFIX = "ToolCall";

/** What a `tool_call` event says, from under the key that names the tool. */
export interface WireCall {
  name: string;
  args: JsonObject;
  result: JsonObject;
}

export function wireCallOf({ tool_call: call }: JsonObject): WireCall {
  const entries = Object.entries(isObject(call) ? call : {});
  const [key = "", found] = entries.find(([name]) => name.endsWith(SUFFIX) || name === "function") ?? [];
  const { name, args, result } = isObject(found) ? found : {};
  return {
    name: key === "function" ? stringOr(name, "") : key.slice(0, -SUFFIX.length),
    args: isObject(args) ? args : {},
    result: isObject(result) ? result : {},
  };
}

/** Pairs each call's start with its end. */
export class PrintToolCalls {
  readonly #running = new Map<unknown, ToolCall>();

  /** `serverNames` gives the name that we know an MCP server by, for the id that Cursor gave it. */
  constructor(
    private readonly rules: Rules,
    private readonly serverNames: ReadonlyMap<string, string>,
  ) {}

  merge(wireId: unknown, wire: WireCall, finished: boolean): ToolCall {
    const before = this.#running.get(wireId);
    // A call that did not run no longer shows its arguments.
    const call =
      before && Object.keys(wire.args).length === 0
        ? before
        : { id: before?.id ?? newCallId(), status: "running" as const, ...this.#describe(wire) };
    if (!finished) {
      this.#running.set(wireId, call);
      return call;
    }
    this.#running.delete(wireId);
    return { ...call, ...resultOf(call, wire.result, this.rules.fences(call.kind)) };
  }

  #describe({ name, args }: WireCall): Pick<ToolCall, "kind" | "title" | "arguments" | "mcp"> {
    if (name === "mcp") {
      const id = stringOr(args.serverIdentifier, "") || stringOr(args.providerIdentifier, "");
      const mcp = { server: this.serverNames.get(id) ?? id, tool: stringOr(args.toolName, "") };
      const given = { kind: "mcp" as const, arguments: isObject(args.args) ? args.args : {} };
      return id ? { ...given, title: callTitle(`${mcp.server}: ${mcp.tool}`), mcp } : { ...given, title: "MCP: tool" };
    }
    const shape = SHAPES.get(name);
    if (!shape) return { kind: "other", title: callTitle(name), arguments: args };
    const shown = shape.shown.filter((key) => stringOr(args[key], ""));
    const subject = shown[0] ? `\`${stringOr(args[shown[0]], "")}\`` : "";
    return {
      kind: shape.kind,
      title: callTitle(`${shape.label} ${subject}`),
      arguments: Object.fromEntries(shown.map((key) => [OUR_NAMES[key] ?? key, args[key]])),
    };
  }
}
