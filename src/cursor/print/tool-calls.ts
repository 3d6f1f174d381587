import type { FileDiff, ToolCall, ToolKind } from "../../core/events.ts";
import { isObject, type JsonObject, objectOrEmpty, onlyObjects, stringOr } from "../../wire/json.ts";
import type { Rules } from "../policy.ts";
import { callTitle, CONTENT_KEPT, findReason, newCallId, SEARCH_KINDS, tally } from "../reports.ts";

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
  ["await", { kind: "other", label: "Wait for a command", shown: [] }],
  ["readLints", { kind: "other", label: "Read Lints", shown: [] }],
  ["generateImage", { kind: "other", label: "Generate image", shown: ["filePath", "description"] }],
  ["getMcpTools", { kind: "other", label: "Look up MCP tool", shown: ["toolName", "pattern"] }],
]);

const FILE_TOOLS = ["read", "edit", "write", "delete"];
const RENAMED_ARGUMENTS: Record<string, string> = { globPattern: "pattern", targetDirectory: "path" };
const SUFFIX = "ToolCall";

/** What a `tool_call` event says, from under the key that names the tool. */
export interface WireCall {
  name: string;
  args: JsonObject;
  result: JsonObject;
}

export function readWireCall({ tool_call: call }: JsonObject): WireCall {
  const entries = Object.entries(objectOrEmpty(call));
  const [key = "", found] = entries.find(([name]) => name.endsWith(SUFFIX) || name === "function") ?? [];
  const { name, args, result } = objectOrEmpty(found);
  return {
    name: key === "function" ? stringOr(name, "") : key.slice(0, -SUFFIX.length),
    args: objectOrEmpty(args),
    result: objectOrEmpty(result),
  };
}

/** Pairs each call's start with its end. */
export class PrintToolCalls {
  readonly #running = new Map<unknown, { id: string; name: string; args: JsonObject }>();
  readonly #finished = new Set<unknown>();

  constructor(
    private readonly rules: Rules,
    private readonly serverNames: ReadonlyMap<string, string>,
  ) {}

  /** The call's new state, or `undefined` for a late start of one that has finished. */
  merge(wireId: unknown, wire: WireCall, finished: boolean): ToolCall | undefined {
    if (!finished && this.#finished.has(wireId)) return undefined;
    const before = this.#running.get(wireId);
    // A call that did not run no longer shows its arguments, and a file may be named only in the result.
    const { path } = objectOrEmpty(wire.result.success);
    const args = {
      ...(FILE_TOOLS.includes(wire.name) && typeof path === "string" && { path }),
      ...before?.args,
      ...wire.args,
    };
    const id = before?.id ?? newCallId();
    const call: ToolCall = { id, status: "running", ...this.#describe(wire.name || (before?.name ?? ""), args) };
    if (!finished) {
      this.#running.set(wireId, { id, name: wire.name, args });
      return call;
    }
    this.#running.delete(wireId);
    if (wireId !== undefined) this.#finished.add(wireId);
    return { ...call, ...readResult(call, wire.result, this.rules.fences(call.kind)) };
  }

  #describe(name: string, args: JsonObject): Pick<ToolCall, "kind" | "title" | "arguments" | "mcp"> {
    if (name === "mcp") {
      const id = stringOr(args.serverIdentifier, "") || stringOr(args.providerIdentifier, "");
      const mcp = { server: this.serverNames.get(id) ?? id, tool: stringOr(args.toolName, "") };
      const given = { kind: "mcp" as const, arguments: objectOrEmpty(args.args) };
      return id ? { ...given, title: callTitle(`${mcp.server}: ${mcp.tool}`), mcp } : { ...given, title: "MCP: tool" };
    }
    const shape = SHAPES.get(name);
    if (!shape) return { kind: "other", title: callTitle(name), arguments: args };
    const shown = shape.shown.filter((key) => stringOr(args[key], ""));
    const subject = shown[0] ? `\`${stringOr(args[shown[0]], "")}\`` : "";
    return {
      kind: shape.kind,
      title: callTitle(`${shape.label} ${subject}`),
      arguments: Object.fromEntries(shown.map((key) => [RENAMED_ARGUMENTS[key] ?? key, args[key]])),
    };
  }
}

type ReportedResult = Pick<ToolCall, "status" | "output" | "exitCode" | "hits" | "diff" | "reason" | "sources">;

const REFUSALS = ["rejected", "permissionDenied", "readPermissionDenied", "writePermissionDenied"];

/** `result` has one key that names the outcome. A `fenced` tool's error is how Cursor blocked it. */
function readResult(call: ToolCall, result: JsonObject, fenced: boolean): ReportedResult {
  if (isObject(result.success)) return readSuccess(call, result.success);
  const refusal = REFUSALS.find((key) => key in result);
  if (refusal) return { status: "rejected", ...findReason(result[refusal]) };

  const failure = Object.values(result).find(isObject) ?? {};
  if (call.kind === "shell" && typeof failure.exitCode === "number") return { ...readExit(failure), status: "failed" };
  const reason = [failure.errorMessage, failure.error, failure.message].find((text) => typeof text === "string");
  return { status: fenced ? "rejected" : "failed", ...(reason && { output: reason }) };
}

/** A command always gets an exit code, a read an output and an edit a diff, which `Rules.breachBy` takes for proof. */
function readSuccess({ kind, arguments: given }: ToolCall, success: JsonObject): ReportedResult {
  if (kind === "shell") return readExit(success);
  if (kind === "edit" || kind === "write") return { status: "completed", diff: readDiff(success, given) };
  if (kind === "read") {
    const output = stringOr(success.content, "") || (success.contentBlobId ? CONTENT_KEPT : "");
    return { status: "completed", output };
  }
  if (kind === "delete" && typeof success.prevContent === "string") {
    const path = stringOr(success.path, stringOr(given.path, ""));
    return { status: "completed", diff: { path, oldText: success.prevContent, newText: "", deleted: true } };
  }
  const hits = SEARCH_KINDS.includes(kind) ? countHits(success) : undefined;
  if (hits !== undefined) return { status: "completed", hits, output: tally(hits, kind === "grep" ? "match" : "file") };
  const output = summariseResult(success);
  const sources = onlyObjects(success.references).flatMap(({ url, title }) =>
    typeof url === "string" ? { url, title: stringOr(title, "") } : [],
  );
  return {
    status: success.isError === true ? "failed" : "completed",
    ...(output !== undefined && { output }),
    ...(sources.length > 0 && { sources }),
  };
}

function readExit({ exitCode, interleavedOutput, stdout, stderr }: JsonObject): ReportedResult {
  const code = typeof exitCode === "number" ? exitCode : 0;
  const output = stringOr(interleavedOutput, "") || stringOr(stdout, "") + stringOr(stderr, "");
  return { status: code === 0 ? "completed" : "failed", exitCode: code, output };
}

function readDiff(success: JsonObject, given: JsonObject): FileDiff {
  const { beforeFullFileContent: oldText, afterFullFileContent: newText } = success;
  const path = stringOr(success.path, stringOr(given.path, ""));
  const unified = stringOr(success.diffString, "");
  if (typeof oldText === "string" && typeof newText === "string") return { path, oldText, newText };
  // Without the whole file, the hunks have to do.
  const lines = unified.split("\n");
  const hunks = lines.slice(lines.findIndex((line) => line.startsWith("@@")) + 1);
  const side = (mark: string): string =>
    hunks.flatMap((line) => (line[0] === mark || line[0] === " " ? `${line.slice(1)}\n` : [])).join("");
  if (unified.startsWith("--- /dev/null")) return { path, newText: stringOr(newText, undefined) ?? side("+") };
  return { path, oldText: side("-"), newText: unified ? side("+") : stringOr(newText, ""), partial: true };
}

/** A grep reports lines, files or counts for each folder, as the model asked. */
function countHits({ totalFiles, workspaceResults }: JsonObject): number | undefined {
  if (typeof totalFiles === "number") return totalFiles;
  if (!isObject(workspaceResults)) return undefined;
  const hits = onlyObjects(Object.values(workspaceResults)).flatMap(({ content, files, count }): unknown[] => {
    if (isObject(content)) return onlyObjects(content.matches).flatMap((file) => onlyObjects(file.matches));
    if (isObject(files) && Array.isArray(files.files)) return files.files;
    return isObject(count) ? onlyObjects(count.counts) : [];
  });
  return hits.length;
}

function summariseResult({ content, references, totalDiagnostics, filePath }: JsonObject): string | undefined {
  if (typeof totalDiagnostics === "number") return tally(totalDiagnostics, "problem");
  if (typeof filePath === "string") return filePath;
  const urls = onlyObjects(references).flatMap(({ url }) => stringOr(url, []));
  const lines = [...urls, ...onlyObjects(content).flatMap(mcpBlockText)];
  return lines.length > 0 ? lines.join("\n") : stringOr(content, undefined);
}

function mcpBlockText({ text, image }: JsonObject): string | [] {
  if (isObject(text)) return stringOr(text.text, []);
  return image ? "[Image]" : [];
}
