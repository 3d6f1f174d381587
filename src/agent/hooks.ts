import { CursorxError, messageOf } from "../core/errors.ts";
import type { Answer, Ask, PermissionRequest, Plan, PlanVerdict, Question, ToolCall } from "../core/events.ts";
import { SERVER_NAME } from "../cursor/prompts.ts";
import type { LaunchHooks } from "../cursor/session.ts";
import { abortable } from "../cursor/waiting.ts";
import { stringOr } from "../wire/json.ts";
import type { AgentEvent } from "./events.ts";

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

/** The whole command of a request to run one. The user must be shown this, since a title has no line breaks. */
export function requestedCommand({ kind, call }: PermissionRequest): string | undefined {
  return kind === "shell" ? stringOr(call?.arguments.command, undefined) : undefined;
}

export type PermissionChoice = "once" | "always" | "reject";

/** A user's answers of "always". Each covers one MCP tool, and otherwise only the very same request. */
export class AlwaysAllowed {
  readonly #scopes = new Set<string>();

  /** Whether the request is allowed, by an earlier answer or else by what `ask` gives. */
  async decide(
    { kind, title, detail, call }: PermissionRequest,
    ask: () => Promise<PermissionChoice>,
  ): Promise<boolean> {
    const scope = JSON.stringify(call?.mcp ?? [kind, title, detail, call?.arguments]);
    const choice = this.#scopes.has(scope) ? "always" : await ask();
    if (choice === "always") this.#scopes.add(scope);
    return choice !== "reject";
  }

  forget(): void {
    this.#scopes.clear();
  }
}

/** Runs the hooks of one turn. A hook that throws is reported to `fail`. */
export class TurnHooks {
  readonly #opaqueCalls = new Map<string, Promise<void>>();

  constructor(
    private readonly hooks: Hooks,
    private readonly context: HookContext,
    private readonly turn: { emit(this: void, event: EmittedEvent): void; fail(this: void, error: unknown): void },
  ) {}

  /** Resolves once each `onOpaqueToolCall` so far has returned. */
  get settled(): Promise<unknown> {
    return Promise.all(this.#opaqueCalls.values());
  }

  /** Fires `onOpaqueToolCall` for a new MCP call. It runs beside the turn, so it may wait for the call itself. */
  see(call: ToolCall): void {
    const { hooks, context, turn } = this;
    // The program runs its function tools itself, so their calls are not opaque to it.
    if (!call.mcp || call.mcp.server === SERVER_NAME || this.#opaqueCalls.has(call.id) || context.signal.aborted)
      return;
    const run = runHook("onOpaqueToolCall", () => hooks.onOpaqueToolCall?.(context.conversationId, turn.emit, call));
    this.#opaqueCalls.set(call.id, run.catch(turn.fail));
  }

  /** Has the request's hook answer it, until `moot` aborts. With no hook, it refuses and returns a notice of that. */
  async answer(ask: Ask, moot: AbortSignal): Promise<string | undefined> {
    const { hooks, turn } = this;
    const context = { ...this.context, signal: AbortSignal.any([this.context.signal, moot]) };
    if (context.signal.aborted) return undefined;
    try {
      return await abortable(answerWithHook(ask, hooks, context), context.signal);
    } catch (thrown) {
      if (!context.signal.aborted) turn.fail(thrown);
      return undefined;
    }
  }
}

async function answerWithHook(ask: Ask, hooks: Hooks, context: HookContext): Promise<string | undefined> {
  switch (ask.type) {
    case "permission":
      await runHook("onPermission", async () =>
        ask.answer((await hooks.onPermission?.(ask.request, context)) === true),
      );
      if (hooks.onPermission) return undefined;
      return `Refused ${ask.request.title}, since there is nobody to ask. An allow rule for it, or setting approve to "all", would let it run.`;
    case "plan":
      await runHook("onPlan", async () =>
        ask.answer?.((await hooks.onPlan?.(ask.plan, context)) ?? { accepted: false }),
      );
      return hooks.onPlan ? undefined : "The plan was not accepted, since there is nobody to ask.";
    case "question":
      await runHook("onQuestion", async () => ask.answer(await hooks.onQuestion?.(ask.questions, context)));
      return hooks.onQuestion ? undefined : "The questions were skipped, since there is nobody to ask.";
  }
}

async function runHook(name: keyof Hooks, hook: () => Awaitable<void>): Promise<void> {
  try {
    await hook();
  } catch (cause) {
    throw new CursorxError("hook_failed", `The ${name} hook failed: ${messageOf(cause)}`, { cause });
  }
}
