import { TurnChannel } from "../core/channel.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import type { Answer, Ask, PermissionRequest, Plan, PlanVerdict, Question } from "../core/events.ts";
import type { ToolCall, Turn, TurnEvent } from "../core/events.ts";
import { SERVER_NAME } from "../cursor/prompts.ts";
import type { LaunchHooks } from "../cursor/session.ts";
import { abortable } from "../cursor/waiting.ts";
import { type AgentEvent, isEnd } from "./events.ts";

type Awaitable<T> = T | Promise<T>;

export interface HookContext {
  conversationId: string;
  /** Aborted once the answer is no longer wanted. */
  signal: AbortSignal;
}

/** What `onOpaqueToolCall` may add to a turn. */
export type EmittedEvent = Extract<AgentEvent, { type: "text" | "thinking" | "tool" | "todos" | "notice" }>;

/** A hook that throws fails the turn with `hook_failed`, and ends the conversation's process. */
export interface Hooks extends LaunchHooks {
  /** Fires once for each MCP call, when its arguments have arrived. The turn runs on, but does not end before it. */
  onOpaqueToolCall?(conversationId: string, onEvent: (event: EmittedEvent) => void, call: ToolCall): Awaitable<void>;
  /** Only `true` allows the call. */
  onPermission?(request: PermissionRequest, context: HookContext): Awaitable<boolean>;
  onPlan?(plan: Plan, context: HookContext): Awaitable<PlanVerdict>;
  /** `undefined` skips the questions. */
  onQuestion?(questions: Question[], context: HookContext): Awaitable<Answer[] | undefined>;
}

/** Runs the hooks over a turn. A request that has no hook is refused. Throws if a hook does, or is cancelled. */
export async function* withHooks(turn: Turn, hooks: Hooks, context: HookContext): AsyncGenerator<AgentEvent> {
  for await (const event of hooks.onOpaqueToolCall ? withOpaqueCalls(turn, hooks, context) : turn) {
    switch (event.type) {
      case "permission":
      case "plan":
      case "question": {
        const { answer, ...request } = event;
        yield request;
        if (!answer || context.signal.aborted) break;
        const notice = await abortable(reply(event, hooks, context), context.signal);
        if (notice) yield { type: "notice", text: notice };
        break;
      }
      case "done":
        yield { type: "done", stopReason: event.stopReason === "tool_calls" ? "end_turn" : event.stopReason };
        break;
      case "host_call":
        break;
      default:
        yield event;
    }
  }
}

/** Answers Cursor. Resolves to a notice when there was nobody to ask. */
async function reply(ask: Ask, hooks: Hooks, context: HookContext): Promise<string | undefined> {
  switch (ask.type) {
    case "permission":
      await called("onPermission", async () => ask.answer((await hooks.onPermission?.(ask.request, context)) === true));
      if (hooks.onPermission) return undefined;
      return `Refused ${ask.request.title}, since there is nobody to ask. An allow rule for it, or setting approve to "all", would let it run.`;
    case "plan":
      await called("onPlan", async () =>
        ask.answer?.((await hooks.onPlan?.(ask.plan, context)) ?? { accepted: false }),
      );
      return hooks.onPlan ? undefined : "The plan was not accepted, since there is nobody to ask.";
    case "question":
      await called("onQuestion", async () => ask.answer(await hooks.onQuestion?.(ask.questions, context)));
      return hooks.onQuestion ? undefined : "The questions were skipped, since there is nobody to ask.";
  }
}

/** Merges what `onOpaqueToolCall` emits into the turn. The hook runs beside it, so it may wait for the call itself. */
function withOpaqueCalls(turn: Turn, hooks: Hooks, { conversationId, signal }: HookContext): Turn {
  const merged = new TurnChannel();
  const running = new Map<string, Promise<void>>();
  const emit = (event: TurnEvent): void => merged.push(event);
  const fail = (thrown: unknown): void => emit({ type: "error", error: CursorxError.from(thrown) });

  async function pump(): Promise<void> {
    for await (const event of turn) {
      if (merged.closed) return;
      if (isEnd(event)) await abortable(Promise.all(running.values()), signal);
      emit(event);
      if (event.type === "tool" && isOpaque(event.call) && !running.has(event.call.id)) {
        const run = called("onOpaqueToolCall", () => hooks.onOpaqueToolCall?.(conversationId, emit, event.call));
        running.set(event.call.id, run.catch(fail));
      }
      await merged.room;
    }
  }
  pump().catch(fail);
  return merged;
}

/** A function tool is the program's own, and no secret to it. */
function isOpaque({ mcp }: ToolCall): boolean {
  return mcp !== undefined && mcp.server !== SERVER_NAME;
}

async function called(name: keyof Hooks, hook: () => Awaitable<void>): Promise<void> {
  try {
    await hook();
  } catch (cause) {
    throw new CursorxError("hook_failed", `The ${name} hook failed: ${messageOf(cause)}`, { cause });
  }
}
