import { basename, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { FileDiff, ToolCall, ToolKind } from "../../core/events.ts";
import { isObject, type JsonObject, objectOrEmpty, onlyObjects, parseObject, stringOr } from "../../wire/json.ts";
import { coversPath, parseRule } from "../permission-rules.ts";
import { CAPABILITY_OF } from "../policy.ts";
import { blockText, callTitle, CONTENT_KEPT, findReason, newCallId, SEARCH_KINDS, tally } from "../reports.ts";
import type { SessionSetup } from "../session-setup.ts";

const KINDS = new Map<unknown, ToolKind>([
  ["execute", "shell"],
  ["read", "read"],
  ["edit", "edit"],
  ["move", "edit"],
  ["delete", "delete"],
  ["fetch", "fetch"],
]);

/** Tools that the protocol has no kind for, by the `_toolName` in their input. */
const NAMED_KINDS = new Map<unknown, ToolKind>([
  ["updateTodos", "todo"],
  ["task", "task"],
  ["createPlan", "plan"],
  ["askQuestion", "question"],
]);

const WEB_SEARCH_TITLE = /^web ?search/i;
const DIFF_HEADER_REMAINS = /^(?:-- a\/|\+\+ b\/|\+\+ \/dev\/null)[^\n]*\n?/;

const FILE_VERBS: Partial<Record<ToolKind, string>> = { read: "Read", edit: "Edit", delete: "Delete" };

/** How the title of a permission request names its target, and the argument that this is. */
const TARGETS: Partial<Record<ToolKind, [title: RegExp, argument: string]>> = {
  shell: [/^`(.+)`$/s, "command"],
  read: [/^Read `?(.+?)`?$/, "path"],
  edit: [/^(?:Write|Edit) `?(.+?)`?$/, "path"],
  delete: [/^Delete `?(.+?)`?$/, "path"],
  fetch: [/^(?:Web )?Fetch:? `?(\S+?)`?$/i, "url"],
  search: [/^Web ?search:? ["`]?(.+?)["`]?$/i, "searchTerm"],
};

/** A permission request. Some builds name a call's target nowhere else. */
export interface Asked {
  toolCall: JsonObject;
  refused?: true;
}

interface TrackedCall {
  /** All the updates so far, merged. */
  wire: JsonObject;
  call: ToolCall;
  asked?: Asked;
  /** A watch that an earlier turn left open. Its end is no part of this turn. */
  stale?: true;
}

/** Folds a session's tool updates into whole calls. */
export class AcpToolCalls {
  readonly #tracked = new Map<unknown, TrackedCall>();
  /** The ids of the calls that ended in earlier turns. */
  readonly #forgotten = new Set<unknown>();
  /** The turn's permission requests that came ahead of their calls. */
  #early: Asked[] = [];

  constructor(private readonly setup: SessionSetup) {}

  /** The call that a permission request was noted for, if Cursor has announced it. */
  find(asked: Asked): ToolCall | undefined {
    return this.#tracked.values().find((each) => each.asked === asked)?.call;
  }

  /** Notes a permission request, or its refusal. Returns the call's new state, if that changes what we show. */
  noteRequest(asked: Asked): ToolCall | undefined {
    const calls = [...this.#tracked];
    const [wireId, tracked] =
      calls.find(([id, each]) => id === asked.toolCall.toolCallId || each.asked === asked) ??
      calls.find(([, each]) => each.call.status === "running" && !each.asked && isWebRequest(asked, each.wire)) ??
      [];
    if (!tracked) {
      if (!this.#early.includes(asked)) this.#early.push(asked);
      return undefined;
    }
    tracked.asked = asked;
    return this.merge({ toolCallId: wireId }, tracked.call.subagent);
  }

  forgetFinished(): void {
    this.#early = [];
    for (const [wireId, tracked] of this.#tracked) {
      if (tracked.call.status !== "running") {
        this.#tracked.delete(wireId);
        this.#forgotten.add(wireId);
      } else if (tracked.call.kind === "watch") tracked.stale = true;
    }
  }

  /** The call's new state, or `undefined` if the update changes nothing that we show. */
  merge(update: JsonObject, subagent: string | undefined): ToolCall | undefined {
    const known = this.#tracked.get(update.toolCallId);
    const isAnnouncement = update.sessionUpdate === "tool_call";
    // A late `in_progress` must not open a call again. A late result still counts, since it can prove a breach.
    if (!known && !isAnnouncement && !isFinal(update) && this.#forgotten.has(update.toolCallId)) return undefined;
    // An announcement under an id that is no longer open begins a new call.
    const before = isAnnouncement && (!known || isFinal(known.wire) || known.stale) ? undefined : known;
    if (before?.stale) return undefined;
    const wire = {
      ...before?.wire,
      ...Object.fromEntries(Object.entries(update).filter(([, value]) => value != null)),
      ...(before && isFinal(before.wire) && { status: before.wire.status }),
    };
    const asked = before?.asked ?? this.#takeEarlyRequest(wire);
    const call: ToolCall = {
      id: before?.call.id ?? newCallId(),
      ...readIdentity(wire, asked?.toolCall ?? {}),
      // Cursor may exit before it reports the end of a call that we refused.
      status: asked?.refused ? "rejected" : "running",
      ...(subagent && { subagent }),
    };
    if (isFinal(wire)) {
      Object.assign(call, readResult(wire, call.kind));
      Object.assign(call, this.#judgeOutcome(call, wire, asked?.refused));
    }
    this.#tracked.set(update.toolCallId, { wire, call, asked });
    return isDeepStrictEqual(call, before?.call) ? undefined : call;
  }

  #takeEarlyRequest(wire: JsonObject): Asked | undefined {
    const at = this.#early.findIndex(
      (asked) => asked.toolCall.toolCallId === wire.toolCallId || isWebRequest(asked, wire),
    );
    return at < 0 ? undefined : this.#early.splice(at, 1)[0];
  }

  /** Cursor never sends `failed`, and a call that was blocked ends as a bare `completed`, so the result has to tell. */
  #judgeOutcome(call: ToolCall, wire: JsonObject, refused = false): Pick<ToolCall, "status" | "reason" | "output"> {
    const { rules } = this.setup;
    const { kind, exitCode, diff, output, mcp } = call;
    const raw = readRawOutput(wire);
    if (exitCode !== undefined) return { status: exitCode === 0 ? "completed" : "failed" };
    if (raw.rejected || raw.permissionDenied) {
      return {
        status: "rejected",
        ...(!refused && findReason(raw, raw.rejected, raw.permissionDenied, readContentText(wire))),
      };
    }
    if (rules.sealed && (kind === "plan" || kind === "question")) return { status: "rejected" };

    const barred = refused || rules.fences(kind);
    if (wire.status === "failed" || raw.error !== undefined || raw.success === false) {
      return { status: barred ? "rejected" : "failed" };
    }
    if (diff || output !== undefined || raw.success === true) return { status: "completed" };
    // A completed call of another server counts as a breach, and a result of unknown shape is too weak a proof.
    if (rules.sealed && mcp && mcp.server !== rules.trustedServer) return { status: "rejected" };
    if (Object.keys(raw).length > 0) return { status: "completed" };

    if (barred || this.#isDenied(call)) return { status: "rejected" };
    if (kind === "edit") return { status: "failed", output: "Cursor did not say what it changed, if anything." };
    if (kind === "read") return { status: "failed", output: "Cursor reported no content." };
    // These always report something when they have run.
    return { status: kind === "shell" || kind === "fetch" || kind === "search" || mcp ? "rejected" : "completed" };
  }

  /** Whether a deny rule covers the file that the call names. */
  #isDenied({ kind, arguments: { path } }: ToolCall): boolean {
    const { rules, options, cli } = this.setup;
    if (typeof path !== "string") return false;
    const file = resolve(options.cwd, path);
    const denials = rules.permissions.deny.map(parseRule).filter(({ tool }) => tool === CAPABILITY_OF[kind]);
    return denials.some(({ pattern }) => coversPath(pattern, file, options.cwd, cli.env));
  }
}

export function classifyCall(wire: JsonObject): ToolKind {
  const { _toolName, providerIdentifier, searchTerm } = readRawInput(wire);
  const title = stringOr(wire.title, "");
  if (title.startsWith("Watching:") && providerIdentifier === undefined) return "watch";
  if (wire.kind === "read" && onlyCounts(wire)) return "other";
  if (wire.kind === "fetch" && WEB_SEARCH_TITLE.test(title)) return "search";
  const plain = KINDS.get(wire.kind);
  if (plain) return plain;
  if (providerIdentifier !== undefined || title.startsWith("MCP:")) return "mcp";
  if (searchTerm !== undefined || WEB_SEARCH_TITLE.test(title)) return "search";
  if (wire.kind !== "search") return NAMED_KINDS.get(_toolName) ?? "other";
  if (/^(find|glob)/i.test(title)) return "glob";
  return /^(list|ls)\b/i.test(title) ? "ls" : "grep";
}

/** The content blocks of a call or a permission request, as text. */
export function readContentText(wire: JsonObject): string | undefined {
  const texts = onlyObjects(wire.content).flatMap(({ content }) => (isObject(content) ? blockText(content) : []));
  return texts.length > 0 ? texts.join("\n") : undefined;
}

export function readDiffs(wire: JsonObject): FileDiff[] {
  const diffs = onlyObjects(wire.content).flatMap((block) =>
    block.type === "diff" ? readDiff(block, wire.kind === "delete") : [],
  );
  // Several diffs of one file are its changed parts.
  const byFile = Map.groupBy(diffs, ({ path }) => path);
  return diffs.map((diff) => (byFile.get(diff.path)!.length > 1 ? { ...diff, partial: true } : diff));
}

/** Without a file's whole text, Cursor splits a unified diff in two, and leaves the remains of its header in both. */
function readDiff(block: JsonObject, deleted: boolean): FileDiff {
  const path = stringOr(block.path, "");
  const before = stringOr(block.oldText, undefined);
  const after = stringOr(block.newText, "");
  const body = (text: string): string => text.replace(DIFF_HEADER_REMAINS, "");
  if (before === "-- /dev/null") return { path, newText: body(after) };
  if (before?.startsWith("-- a/") && after.startsWith("++ ")) {
    const gone = deleted || after === "++ /dev/null";
    return { path, oldText: body(before), newText: body(after), partial: true, ...(gone && { deleted: true }) };
  }
  if (before === undefined) return { path, newText: after, ...(deleted && { deleted, partial: true }) };
  return { path, oldText: before, newText: after, ...(deleted && { deleted }) };
}

/** Read Lints and its like have the kind `read`, but give no file's content. */
function onlyCounts(wire: JsonObject): boolean {
  const raw = readRawOutput(wire);
  if (raw.content !== undefined) return false;
  const isLints = /^read lints\b(?![./])/i.test(stringOr(wire.title, "")) && readRawInput(wire).path === undefined;
  return isLints || raw.totalDiagnostics !== undefined || countHits(raw) !== undefined;
}

function isFinal({ status }: JsonObject): boolean {
  return status === "completed" || status === "failed";
}

/** Whether a request is about this web call. Cursor gives such a request an id of its own, like `web_fetch_0`. */
function isWebRequest({ toolCall }: Asked, wire: JsonObject): boolean {
  const kind = classifyCall(wire);
  if ((kind !== "fetch" && kind !== "search") || classifyCall(toolCall) !== kind) return false;
  const argument = TARGETS[kind]![1];
  const target = readRawInput(wire)[argument];
  return target === undefined || target === requestedInput(toolCall, kind)[argument];
}

/** The arguments that a permission request gives away. They are for people to read, and decide nothing. */
function requestedInput(asked: JsonObject, kind: ToolKind): JsonObject {
  if (kind === "mcp") return parseObject(/^```json\n(.*)\n```$/s.exec(readContentText(asked) ?? "")?.[1] ?? "") ?? {};
  const [title, argument = ""] = TARGETS[kind] ?? [];
  const target = title?.exec(stringOr(asked.title, ""))?.[1];
  return { ...(target && target !== "File" && { [argument]: target }), ...readRawInput(asked) };
}

function readIdentity(wire: JsonObject, asked: JsonObject): Pick<ToolCall, "kind" | "title" | "arguments" | "mcp"> {
  const kind = classifyCall(wire);
  const { _toolName, ...announced } = readRawInput(wire);
  const unnamed = Object.keys(announced).length === 0;
  const title = callTitle((unnamed && stringOr(asked.title, "")) || stringOr(wire.title, ""));
  const requested = requestedInput(asked, kind);
  if (kind === "mcp") {
    const { providerIdentifier: server, toolName: tool, args = requested } = announced;
    const named = typeof server === "string" && server !== "" && typeof tool === "string";
    return { kind, title, arguments: objectOrEmpty(args), ...(named && { mcp: { server, tool } }) };
  }
  const input = { ...requested, ...announced };
  if (SEARCH_KINDS.includes(kind)) {
    const { targetDirectory, ...rest } = input;
    const path = stringOr(input.path, "") || stringOr(targetDirectory, "") || findPaths(wire)[0];
    return { kind, title, arguments: path ? { ...rest, path } : rest };
  }
  const verb = FILE_VERBS[kind];
  const paths = verb ? [...new Set([...findPaths(wire), ...findPaths(asked)])] : [];
  if (verb && paths.length === 0 && typeof input.path === "string") paths.push(input.path);
  const [path] = paths;
  if (!path) return { kind, title, arguments: input };
  const namesFile = title.includes(basename(path)) && title !== `${verb} File`;
  const titleWithPaths = callTitle(`${verb} ${paths.map((each) => `\`${each}\``).join(", ")}`);
  return { kind, title: namesFile ? title : titleWithPaths, arguments: { ...input, path } };
}

function findPaths(wire: JsonObject): string[] {
  const places = [readRawInput(wire), ...onlyObjects(wire.content), ...onlyObjects(wire.locations)];
  return places.flatMap(({ path }) => stringOr(path, "") || []);
}

function readResult(wire: JsonObject, kind: ToolKind): Partial<ToolCall> {
  const raw = readRawOutput(wire);
  const [diff, ...moreDiffs] = readDiffs(wire);
  if (diff) return { diff, ...(moreDiffs.length > 0 && { moreDiffs }) };
  // What an MCP server or a subagent returns may look like a command's result, and proves nothing.
  if (typeof raw.exitCode === "number" && kind !== "mcp" && kind !== "task") {
    return { exitCode: raw.exitCode, output: stringOr(raw.stdout, "") + stringOr(raw.stderr, "") };
  }
  if (kind === "delete" && typeof raw.prevContent === "string") {
    return { diff: { path: findPaths(wire)[0] ?? "", oldText: raw.prevContent, newText: "", deleted: true } };
  }
  if (typeof raw.totalDiagnostics === "number") return { output: tally(raw.totalDiagnostics, "problem") };
  const hits = kind === "read" ? undefined : countHits(raw);
  if (hits !== undefined) {
    const output = tally(hits, hits === raw.totalMatches ? "match" : "file");
    return SEARCH_KINDS.includes(kind) ? { output, hits } : { output };
  }
  if (raw.contentBlobId && !raw.content) return { output: CONTENT_KEPT };
  const output = stringOr(raw.content, undefined) ?? stringOr(raw.error, undefined) ?? readContentText(wire);
  return output === undefined ? {} : { output };
}

function countHits({ totalMatches, totalFiles }: JsonObject): number | undefined {
  return [totalMatches, totalFiles].find((count) => typeof count === "number");
}

function readRawInput({ rawInput }: JsonObject): JsonObject {
  return objectOrEmpty(rawInput);
}

export function readRawOutput({ rawOutput }: JsonObject): JsonObject {
  return objectOrEmpty(rawOutput);
}
