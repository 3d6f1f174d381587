/** What the stand-in's process and the test say to each other, over a socket that the product knows nothing of. */
import { addAbortListener } from "node:events";
import type { Socket } from "node:net";
import type { Actions, ContextEntry, ModelTurn } from "./contract.ts";
import { messageReader, Peer } from "./rpc.ts";

export type TurnFacts = Omit<ModelTurn, keyof Actions | "signal" | "context">;

/** `news` is what the context has gained since the session's last turn in this process. */
export interface TurnStart {
  turn: string;
  facts: TurnFacts;
  news: ContextEntry[];
  prompt: ContextEntry;
}

/** An actor is a turn or one of its subagents. */
export interface Act {
  actor: string;
  action: keyof Actions;
  args: unknown[];
}

/** The quirks that are used up, counted across processes. */
export type Countdown = "failsSessionStarts" | "failsLaunches";

export type Action = (...args: unknown[]) => Promise<unknown>;

/** The code with which an action is refused once its turn is over. */
export const TURN_OVER = 1;

/** What is sent in one tick arrives together, so parallel calls start as one batch. */
export function link(socket: Socket, methods: Record<string, (params: never) => unknown>): Peer {
  let batch = "";
  const flush = () => {
    if (socket.writable) socket.write(batch);
    batch = "";
  };
  const write = (line: string) => {
    if (!batch) queueMicrotask(flush);
    batch += line;
  };
  const peer = new Peer(write, (method, params) => methods[method]!(params));
  socket.on(
    "data",
    messageReader((message) => peer.receive(message)),
  );
  // Either end may be killed at any moment, and "close" follows.
  socket.on("error", () => {});
  return peer;
}

/** Consecutive pieces of an answer are one entry. */
export function extend<T extends ContextEntry>(context: T[], entry: T): void {
  const last = context.at(-1);
  if (entry.role === "assistant" && last?.role === "assistant") last.text += entry.text;
  else context.push({ ...entry });
}

/** Settles like `work`, or rejects with the signal's reason as soon as it is aborted. */
export function unlessAborted<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  const outcome = new Promise<T>((resolve, reject) => {
    signal.throwIfAborted();
    const listener = addAbortListener(signal, () => reject(signal.reason as Error));
    void work()
      .then(resolve, reject)
      .finally(() => listener[Symbol.dispose]());
  });
  // A model may start an action and never wait for it.
  outcome.catch(() => {});
  return outcome;
}

export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener("abort", () => resolve())));
}
