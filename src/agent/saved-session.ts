/** The format of a session's file. It is a promise to users, made in `docs/formats.md`. */
import * as v from "valibot";
import { TOOL_KINDS, type ToolCall } from "../core/events.ts";
import { BACKENDS } from "../core/settings.ts";
import { WorktreeRef } from "../workspace/worktree.ts";
import { MODES } from "./options.ts";

export const STORAGE_VERSION = 1;

const flag = v.optional(v.literal(true));

const diff = v.object({
  path: v.string(),
  oldText: v.optional(v.string()),
  newText: v.string(),
  deleted: flag,
  partial: flag,
});

const part = v.variant("type", [
  v.object({ type: v.literal("text"), text: v.string(), note: flag }),
  v.object({ type: v.literal("image"), mimeType: v.string(), data: v.string() }),
]);

const step = v.variant("type", [
  v.object({ type: v.literal("text"), text: v.string() }),
  v.object({
    type: v.literal("tool"),
    id: v.string(),
    name: v.string(),
    title: v.string(),
    arguments: v.record(v.string(), v.unknown()),
    status: v.picklist(["running", "completed", "failed", "rejected"]),
    result: v.string(),
    exitCode: v.optional(v.number()),
    reason: v.optional(v.string()),
    interrupted: flag,
    diffs: v.optional(v.array(diff)),
  }),
]);

const turn = v.object({
  prompt: v.array(part),
  reply: v.array(step),
  /** `unfinished` while the turn runs, and for good if cursorx was killed meanwhile. */
  outcome: v.picklist(["completed", "cancelled", "failed", "unfinished"]),
  /** The code and the message of the error that the turn failed with, or was cancelled for. */
  error: v.optional(v.string()),
  message: v.optional(v.string()),
  /** Why a completed turn's answer may be cut short. */
  stopReason: v.optional(v.picklist(["max_tokens", "unconfirmed"])),
});

export const SavedSession = v.object({
  version: v.literal(STORAGE_VERSION),
  cwd: v.string(),
  updatedAt: v.pipe(v.string(), v.isoTimestamp()),
  model: v.string(),
  mode: v.picklist(MODES),
  /** Where Cursor works, if not in `cwd`. */
  worktree: v.optional(WorktreeRef),
  /** An editor left the session in read-only mode. */
  readOnly: flag,
  /** Cursor's own copy, and how many of the turns it is known to hold. */
  cursor: v.optional(
    v.object({
      backend: v.picklist(BACKENDS),
      profile: v.string(),
      id: v.string(),
      seen: v.pipe(v.number(), v.integer(), v.minValue(0)),
    }),
  ),
  turns: v.array(turn),
});

export type SavedSession = v.InferOutput<typeof SavedSession>;
export type SavedTurn = v.InferOutput<typeof turn>;
export type Step = v.InferOutput<typeof step>;

/** The call that a saved step records. Its `name` is a kind, or an MCP tool's. A call left running was interrupted. */
export function restoreCall({ name, result, diffs = [], ...saved }: Extract<Step, { type: "tool" }>): ToolCall {
  const kind = TOOL_KINDS.find((known) => known === name) ?? "mcp";
  const call = { ...saved, kind, output: result, diff: diffs[0], moreDiffs: diffs.slice(1) };
  return call.status === "running" ? { ...call, status: "failed", interrupted: true } : call;
}

/** Reads the text of a session's file. An error is worded to follow "Cannot read …: ". */
export function parseSession(text: string): SavedSession {
  const stored: unknown = JSON.parse(text);
  if (v.is(v.object({ version: v.pipe(v.number(), v.gtValue(STORAGE_VERSION)) }), stored)) {
    throw new Error(`it is in format ${stored.version}, which needs a newer cursorx`);
  }
  const result = v.safeParse(SavedSession, stored, { abortEarly: true });
  if (!result.success) throw new Error(`${v.getDotPath(result.issues[0]) ?? "its content"} is missing or wrong`);
  return result.output;
}
