/** Puts a task's permission requests to the user. MCP can ask only during a call, so a request waits for one. */
import { type Hooks, requestedCommand } from "../agent/hooks.ts";
import type { PermissionRequest } from "../core/events.ts";
import { spelledOut } from "../core/printable.ts";
import { withTimeLimit } from "../core/time-limit.ts";
import { Queue } from "../cursor/queue.ts";
import { ANSWER_MS, type Call } from "./calls.ts";

interface OpenRequest {
  question: string;
  /** Aborted once the answer is no longer wanted. */
  moot: AbortSignal;
  answer: (allowed: boolean) => void;
}

export class Approvals {
  readonly #open = new Set<OpenRequest>();
  /** The calls that follow the task. Each asks every open request in turn, and the first answer counts. */
  readonly #calls = new Map<Call, Queue>();

  readonly hooks: Pick<Hooks, "onPermission"> = {
    onPermission: (request, { signal }) => {
      const { promise, resolve } = Promise.withResolvers<boolean>();
      const open = { question: describeRequest(request), moot: signal, answer: resolve };
      this.#open.add(open);
      for (const call of this.#calls.keys()) this.#ask(call, open);
      return withTimeLimit(promise, ANSWER_MS, () => false).finally(() => this.#open.delete(open));
    },
  };

  /** Whether the task waits for the user. */
  get pending(): boolean {
    return this.#open.values().some(({ moot }) => !moot.aborted);
  }

  /** Asks through `call` until the result is disposed of. */
  attend(call: Call): Disposable {
    this.#calls.set(call, new Queue());
    for (const open of this.#open) this.#ask(call, open);
    return { [Symbol.dispose]: () => void this.#calls.delete(call) };
  }

  #ask(call: Call, open: OpenRequest): void {
    void this.#calls.get(call)!.run(async () => {
      if (!this.#open.has(open) || open.moot.aborted || call.due.aborted) return;
      const allowed = (await call.confirm?.(open.question)) === true;
      // After a cancel, a no would let the task go on before the cancel reaches it.
      if (!call.cancelled.aborted) open.answer(allowed);
    });
  }
}

function describeRequest(request: PermissionRequest): string {
  const command = requestedCommand(request);
  const lines =
    command === undefined
      ? ["Allow Cursor to do this?", request.title, request.detail]
      : ["Allow Cursor to run this command?", command];
  return spelledOut(lines.filter(Boolean).join("\n"));
}
