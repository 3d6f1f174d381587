/** Plays a stream of print events through the whole backend, with no process. */
import { createCursor } from "../../../src/cursor/cursor.ts";
import type { Policy } from "../../../src/cursor/session.ts";
import type { Exit } from "../../../src/wire/child.ts";
import { say } from "../../support/driven.ts";
import { sandbox } from "../../support/sandbox.ts";
import type { FinishedTurn } from "../../support/turns.ts";

export const RESULT = { type: "result", subtype: "success", is_error: false, session_id: "chat" };

export async function play(
  lines: unknown[],
  { exit = { code: 0, stderr: "" }, policy = { fenced: [], approve: "all" } }: { exit?: Exit; policy?: Policy } = {},
): Promise<FinishedTurn> {
  using box = sandbox();
  const output = async function* () {
    for (const line of lines) yield [typeof line === "string" ? line : JSON.stringify(line)];
  };
  const exited = Promise.resolve(exit);
  const spawn = async () => ({ lines: output(), exited, write() {}, stop: () => exited });
  const env = { ...box.env, CURSOR_AGENT_PATH: process.execPath };
  const cursor = createCursor({ env, backend: "print", tap: () => spawn });
  const session = await cursor.open({ cwd: box.workspace, model: { id: "auto" }, policy });
  return await say(session).finally(() => session.close());
}

/** With no marks it is the last flush. */
export function assistant(text: string, marks: object = {}): object {
  return { type: "assistant", message: { role: "assistant", content: [{ type: "text", text }] }, ...marks };
}

export function delta(text: string): object {
  return assistant(text, { timestamp_ms: 1 });
}

/** A call's start and its end. */
export function toolCall(name: string, args: object, result: object): object[] {
  const event = (subtype: string, body: object): object => ({
    type: "tool_call",
    subtype,
    call_id: "call-1\nfc_1",
    tool_call: { toolCallId: "call-1\nfc_1", [`${name}ToolCall`]: body },
  });
  return [event("started", { args }), event("completed", { result })];
}
