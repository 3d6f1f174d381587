import type { FileDiff, ToolCall, ToolKind, ToolStatus } from "../../core/events.ts";
import { isObject, type JsonObject, stringOr } from "../../wire/json.ts";
import { callTitle, newCallId, tally } from "../call-labels.ts";
import type { Rules } from "../policy.ts";

const KINDS = new Map<unknown, ToolKind>([
  ["execute", "shell"],
  ["read", "read"],
  ["edit", "edit"],
  ["move", "edit"],
  ["delete", "delete"],
  ["fetch", "fetch"],
]);

/** When one of these has run it always has a result, so a bare `completed` means that it was blocked. */
const ALWAYS_REPORT: readonly ToolKind[] = ["shell", "read", "edit", "fetch", "mcp"];

interface Tracked {
  /** All the updates so far, merged. */
  wire: JsonObject;
  call: ToolCall;
  refused?: true;
}

/** Folds a session's tool updates into whole calls. Cursor's ids hold newlines, so each call gets one of ours. */
export class ToolCalls {
  readonly #tracked = new Map<unknown, Tracked>();
  readonly #rules: Rules;

  constructor(rules: Rules) {
    this.#rules = rules;
  }

  find(wireId: string): ToolCall | undefined {
    return this.#tracked.get(wireId)?.call;
  }

  markRefused(wireId: string): void {
    const tracked = this.#tracked.get(wireId);
    if (tracked) tracked.refused = true;
  }

  forgetFinished(): void {
    for (const [wireId, { call }] of this.#tracked) if (call.status !== "running") this.#tracked.delete(wireId);
  }

  /** The call's new state, or `undefined` if the update changes nothing that we show. */
  merge(update: JsonObject, subagent: string | undefined): ToolCall | undefined {
    const known = this.#tracked.get(update.toolCallId);
    const before = update.sessionUpdate === "tool_call" && known?.call.status !== "running" ? undefined : known;
    const wire = {
      ...before?.wire,
      ...Object.fromEntries(Object.entries(update).filter(([, value]) => value != null)),
    };
    const { providerIdentifier: server, toolName: tool, args } = inputOf(wire);
    const mcp = typeof server === "string" && typeof tool === "string" ? { server, tool } : undefined;
    const kind = kindOf(wire);

    const call: ToolCall = {
      id: before?.call.id ?? newCallId(),
      kind,
      title: titleOf(wire),
      arguments: kind === "mcp" ? (isObject(args) ? args : {}) : ownArguments(wire),
      status: "running",
      ...(kind === "mcp" && mcp && { mcp }),
      ...(subagent && { subagent }),
    };
    if (wire.status === "completed" || wire.status === "failed") {
      Object.assign(call, resultOf(wire, kind));
      call.status = statusOf(wire, call, before?.refused ?? this.#rules.fences(kind));
    }
    this.#tracked.set(update.toolCallId, { ...before, wire, call });
    return Bun.deepEquals(call, before?.call) ? undefined : call;
  }
}

export function kindOf(wire: JsonObject): ToolKind {
  const { _toolName, providerIdentifier, searchTerm } = inputOf(wire);
  const title = stringOr(wire.title, "");
  const plain = KINDS.get(wire.kind);
  if (plain) return plain;
  if (providerIdentifier !== undefined || title.startsWith("MCP:")) return "mcp";
  if (searchTerm !== undefined || /^web ?search/i.test(title)) return "search";
  if (wire.kind === "search") return /^(find|glob)/i.test(title) ? "glob" : /^(list|ls)\b/i.test(title) ? "ls" : "grep";
  return _toolName === "updateTodos" ? "todo" : _toolName === "task" ? "task" : "other";
}

export function titleOf(wire: JsonObject): string {
  return callTitle(stringOr(wire.title, ""));
}

/** The text blocks of a call's or a permission request's `content`. */
export function textOf(wire: JsonObject): string | undefined {
  const texts = blocksOf(wire).flatMap(({ content }) => (isObject(content) ? stringOr(content.text, []) : []));
  return texts.length > 0 ? texts.join("\n") : undefined;
}

export function diffOf(wire: JsonObject): FileDiff | undefined {
  const block = blocksOf(wire).find(({ type }) => type === "diff");
  if (!block) return undefined;
  const [path, newText] = [stringOr(block.path, ""), stringOr(block.newText, "")];
  // For a new file, Cursor leaves the remains of a unified diff's header in both texts.
  if (block.oldText === "-- /dev/null") return { path, newText: newText.replace(/^\+\+ b\/.*\n?/, "") };
  return typeof block.oldText === "string" ? { path, oldText: block.oldText, newText } : { path, newText };
}

function resultOf(wire: JsonObject, kind: ToolKind): Pick<ToolCall, "output" | "exitCode" | "diff"> {
  const raw = isObject(wire.rawOutput) ? wire.rawOutput : {};
  const { exitCode, stdout, stderr, content, error, totalMatches, totalFiles } = raw;
  const diff = diffOf(wire);
  if (diff) return { diff };
  // What an MCP server or a subagent returns may look like a command's result, and proves nothing.
  if (typeof exitCode === "number" && kind !== "mcp" && kind !== "task") {
    return { exitCode, output: stringOr(stdout, "") + stringOr(stderr, "") };
  }
  if (typeof totalMatches === "number") return { output: tally(totalMatches, "match") };
  if (typeof totalFiles === "number") return { output: tally(totalFiles, "file") };
  const output = stringOr(content, undefined) ?? stringOr(error, undefined) ?? textOf(wire);
  return output === undefined ? {} : { output };
}

/** Cursor never sends `failed`, so the result has to tell. `barred` is for a call that was fenced or refused. */
function statusOf(wire: JsonObject, { kind, exitCode, diff, output }: ToolCall, barred: boolean): ToolStatus {
  const raw = isObject(wire.rawOutput) ? wire.rawOutput : {};
  if (exitCode !== undefined) return exitCode === 0 ? "completed" : "failed";
  if (raw.rejected || raw.permissionDenied) return "rejected";
  if (wire.status === "failed" || raw.error !== undefined || raw.success === false)
    return barred ? "rejected" : "failed";
  if (diff || output !== undefined || Object.keys(raw).length > 0) return "completed";
  return barred || ALWAYS_REPORT.includes(kind) ? "rejected" : "completed";
}

function inputOf({ rawInput }: JsonObject): JsonObject {
  return isObject(rawInput) ? rawInput : {};
}

function ownArguments(wire: JsonObject): JsonObject {
  const { _toolName, ...rest } = inputOf(wire);
  return rest;
}

function blocksOf({ content }: JsonObject): JsonObject[] {
  return Array.isArray(content) ? content.filter(isObject) : [];
}
