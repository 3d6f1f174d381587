/** What every running cursorx answers: what it runs, and the order to stop it. */
import { messageOf } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import type { RunningSession } from "../engine/pool.ts";
import { call, Channel, type Listing, listings, requestWithin } from "./channel.ts";
import type { Methods } from "./link.ts";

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
export async function offerControl(target: Controllable, env: Env): Promise<Channel> {
  const channel = new Channel(env, () => controlMethods(target));
  await channel.announce().catch(() => {});
  return channel;
}

export function controlMethods(target: Controllable): Methods {
  return { running: () => target.running(), stop: ({ id }: { id?: string }) => target.stop(id) };
}

export async function surveyRunning(env: Env): Promise<Survey<RunningEntry[]>> {
  return survey(await listings(env), "running");
}

/** Each process ends its own children, so no signal goes to an id that may have become another's. */
export async function stopRunning(env: Env, id?: string): Promise<Survey<string[]>> {
  return survey(await listings(env), "stop", { id });
}

/** Asks all at once. A process that has gone, or goes meanwhile, is left out. */
export async function survey<Answer>(processes: Listing[], method: string, params = {}): Promise<Survey<Answer>> {
  const result: Survey<Answer> = { answers: [], faults: [] };
  const ask = async (listing: Listing): Promise<void> => {
    try {
      using link = await call(listing);
      const answer = link && (await requestWithin<Answer>(link, ANSWER_MS, method, params));
      if (answer !== undefined) result.answers.push({ listing, answer });
    } catch (thrown) {
      result.faults.push(`Cannot reach the cursorx with process id ${listing.pid}: ${messageOf(thrown)}.`);
    }
  };
  await Promise.all(processes.map(ask));
  return result;
}
