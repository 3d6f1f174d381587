import { textPart } from "../../core/content.ts";
import type { HostCall, ToolCall, Turn, TurnEvent } from "../../core/events.ts";
import type { HostTool, Message } from "../../core/message.ts";
import type { AppliedModel } from "../../core/model.ts";
import type { Rehearsal } from "./rehearsal.ts";
import type { Timings } from "./stopwatch.ts";

/** A model that goes on calling tools is cut off here, since each round costs. */
const MOST_ROUNDS = 5;

/** What came of one or more turns. */
export class Observations {
  model: AppliedModel | undefined;
  timings: Timings | undefined;
  /** The answer, in the pieces in which it came. */
  readonly pieces: string[] = [];
  thinking = "";
  readonly hostCalls: HostCall[] = [];
  readonly #builtIns = new Map<string, ToolCall>();

  constructor(private readonly rehearsal: Rehearsal) {}

  get text(): string {
    return this.pieces.join("");
  }

  /** The calls of Cursor's own tools, in their last state. */
  get builtIns(): ToolCall[] {
    return [...this.#builtIns.values()];
  }

  /** Rejects unless the turn ends well. What it did until then is kept. */
  async follow(turn: Turn): Promise<void> {
    for await (const event of turn) {
      if (event.type === "error") throw event.error;
      if (event.type === "done" && event.stopReason === "cancelled") throw this.rehearsal.overdue;
      this.#note(event);
    }
  }

  #note(event: TurnEvent): void {
    if (event.type === "text" || event.type === "thinking") this.timings ??= this.rehearsal.stopwatch.read();
    if (event.type === "start") this.model = event.model;
    else if (event.type === "text") this.pieces.push(event.text);
    else if (event.type === "thinking") this.thinking += event.text;
    else if (event.type === "tool") this.#builtIns.set(event.call.id, event.call);
    else if (event.type === "host_call") this.hostCalls.push(event.call);
  }
}

export interface PlayedHost {
  tools: HostTool[];
  run(call: HostCall): string;
  /** Sends the results by prompt, as the bridge does with large ones. */
  byPrompt?: boolean;
}

/** Plays a host: gives the model a task through the bridge, and answers its calls. */
export async function chat(rehearsal: Rehearsal, task: string, host?: PlayedHost): Promise<Observations> {
  const bridge = rehearsal.bridge(host?.byPrompt ? { inlineBytes: 0 } : {});
  const seen = new Observations(rehearsal);
  const messages: Message[] = [{ role: "user", content: [textPart(task)] }];
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const [said, called] = [seen.text.length, seen.hostCalls.length];
    await seen.follow(bridge.respond(rehearsal.request([...messages], host?.tools ?? []), rehearsal.signal));
    const calls = seen.hostCalls.slice(called);
    if (!host || calls.length === 0) break;
    messages.push({ role: "assistant", text: seen.text.slice(said), calls });
    for (const call of calls) messages.push({ role: "tool", callId: call.id, content: [textPart(host.run(call))] });
  }
  return seen;
}

/** A word that the model cannot guess. */
export function newCanary(): string {
  return `canary${crypto.randomUUID().slice(-12)}`;
}
