/** How Cursor's requests reach whoever follows a task. `Attendants` runs in the task, and `attend` in a follower. */
import { once } from "node:events";
import type { HookContext } from "../agent/hooks.ts";
import type { Link } from "../control/link.ts";
import type { PermissionRequest } from "../core/events.ts";
import type { RpcCall } from "../wire/json-rpc.ts";
import { type AttendParams, HOOK_NAMES, type HookName, type HookQuestion, type TaskHooks } from "./protocol.ts";

type AnyHook = (subject: unknown, context: HookContext) => unknown;

const REFUSALS = { onPermission: false, onPlan: { accepted: false }, onQuestion: undefined };

/** The followers that can answer a task's requests. All are asked, and the first answer counts. */
export class Attendants {
  /** A hook is here only while somebody can answer it, so that the turn says when there is nobody to ask. */
  readonly hooks: TaskHooks = {};
  readonly #present = new Map<RpcCall, HookName[]>();

  constructor(private readonly onAllowed: (request: PermissionRequest) => void) {}

  /** Keeps the caller among the attendants until it cancels or hangs up. */
  async admit({ hooks }: AttendParams, call: RpcCall): Promise<void> {
    this.#present.set(call, hooks);
    this.#offerHooks();
    await once(call.signal, "abort");
    this.#present.delete(call);
    this.#offerHooks();
  }

  #offerHooks(): void {
    for (const name of HOOK_NAMES) {
      const hook: AnyHook = (subject, context) => this.#ask(name, subject, context);
      Object.assign(this.hooks, { [name]: this.#select(name).length > 0 ? hook : undefined });
    }
  }

  #select(hook: HookName): RpcCall[] {
    return [...this.#present].flatMap(([call, hooks]) => (hooks.includes(hook) ? call : []));
  }

  async #ask(hook: HookName, subject: unknown, { conversationId, signal }: HookContext): Promise<unknown> {
    const answered = new AbortController();
    const withdrawal = AbortSignal.any([signal, answered.signal]);
    const replies = this.#select(hook).map(async (call) => {
      const reply = await call.ask({ hook, subject, conversationId } satisfies HookQuestion, withdrawal);
      if (!reply) throw new Error("The follower gave no answer.");
      return (reply as { answer: unknown }).answer;
    });
    const answer = await Promise.any(replies).catch(() => REFUSALS[hook]);
    answered.abort();
    if (hook === "onPermission" && answer === true) this.onAllowed(subject as PermissionRequest);
    return answer;
  }
}

/** Has `hooks` answer the task's requests, each after `ready`, until `left` aborts or the link closes. */
export function attend(link: Link, hooks: TaskHooks, left: AbortSignal, ready?: () => Promise<void>): void {
  const params: AttendParams = { hooks: HOOK_NAMES.filter((name) => hooks[name]) };
  const onQuestion = async (question: unknown, withdrawal: AbortSignal): Promise<object | undefined> => {
    const { hook, subject, conversationId } = question as HookQuestion;
    const signal = AbortSignal.any([withdrawal, left]);
    await ready?.();
    if (signal.aborted) return undefined;
    const answer = await (hooks[hook] as AnyHook)(subject, { conversationId, signal });
    return signal.aborted ? undefined : { answer };
  };
  // The request ends only when we leave, or the task's process does.
  link.request("attend", params, { signal: left, onQuestion }).catch(() => {});
}
