/** What every running cursorx answers: what it runs, and the order to stop it. */
import { messageOf } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import type { RunningSession } from "../engine/engine.ts";
import { call, type Listing, listings, openChannel } from "./channel.ts";
import type { Peer } from "./peer.ts";

/** A conversation that has a Cursor process, a spare, or a keeper. */
export interface RunningEntry extends Omit<RunningSession, "model"> {
  model?: string;
}

export interface Controllable {
  running(): RunningEntry[];
  /** Without an id, all. Resolves to the ids that it stopped, once their processes are gone. */
  stop(id?: string): Promise<string[]>;
}

/** The answers of the processes that gave one, and a sentence on each of the others. */
export interface Survey<Answer> {
  answers: { listing: Listing; answer: Answer }[];
  faults: string[];
}

/** Far more than a process takes to end Cursor by force. */
const ANSWER_MS = 30_000;

/** Lets `ps` and `stop` reach `target`. Where no channel can be opened, its work goes on without one. */
export function offerControl(target: Controllable, env: Env): Promise<Disposable | undefined> {
  return openChannel(env, (caller) => serveControl(target, caller)).catch(() => undefined);
}

/** Answers one caller. A request of another kind goes to `otherwise`. */
export async function serveControl<Other extends { ask: string }>(
  target: Controllable,
  caller: Peer,
  otherwise?: (request: Other) => Promise<void>,
): Promise<void> {
  const request = await caller.receive<{ ask: string; id?: string }>();
  if (request?.ask === "running") await caller.send(target.running());
  else if (request?.ask === "stop") await caller.send(await target.stop(request.id));
  else if (request) await otherwise?.(request as Other);
}

export async function surveyRunning(env: Env): Promise<Survey<RunningEntry[]>> {
  return survey(await listings(env), { ask: "running" });
}

/** Each process ends its own children, so no signal goes to an id that may have become another's. */
export async function stopRunning(env: Env, id?: string): Promise<Survey<string[]>> {
  return survey(await listings(env), { ask: "stop", id });
}

/** Asks all at once. A process that has gone, or goes meanwhile, is left out. */
export async function survey<Answer>(processes: Listing[], request: object): Promise<Survey<Answer>> {
  const result: Survey<Answer> = { answers: [], faults: [] };
  const ask = async (listing: Listing): Promise<void> => {
    try {
      using peer = await call(listing);
      await peer?.send(request);
      const answer = await peer?.receive<Answer>(ANSWER_MS);
      if (answer !== undefined) result.answers.push({ listing, answer });
    } catch (thrown) {
      result.faults.push(`Cannot reach the cursorx with process id ${listing.pid}: ${messageOf(thrown)}.`);
    }
  };
  await Promise.all(processes.map(ask));
  return result;
}
