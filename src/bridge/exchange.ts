import type { Part } from "../core/content.ts";
import type { ErrorCode } from "../core/errors.ts";
import type { ToolCall, ToolKind } from "../core/events.ts";
import { steeringPrompt } from "../cursor/prompts.ts";
import type { Connection } from "./connection.ts";
import type { Inquiry } from "./inquiry.ts";
import type { Reply } from "./reply.ts";
import type { Facilities, Residence } from "./residence.ts";
import { type End, endedNormally, Run, type RunOutcome } from "./run.ts";
import { counterpart, isFenced } from "./tool-roles.ts";
import { tokensOfText } from "./usage.ts";

/** After one of these, results that went inline can go again by prompt: the host has them in its history. */
const RECOVERABLE: ErrorCode[] = ["crashed", "network", "rate_limited"];
/** After one of these the session holds what the host's history never will, or is of no use. */
const SPOILING: ErrorCode[] = ["tools_unavailable", "session_lost"];
/** Calls of these kinds change nothing, so making them again does no harm. */
const HARMLESS: ToolKind[] = ["read", "grep", "glob", "ls", "todo"];

/** Gets a conversation's replies out of Cursor, and keeps its memory true to what was exchanged. */
export class Exchange {
  /** The turn that awaits the host, or is being followed. */
  #run: Run | undefined;

  constructor(
    private readonly facilities: Facilities,
    private readonly residence: Residence,
  ) {}

  get awaitsHost(): boolean {
    return this.#run !== undefined;
  }

  /** Fills `reply`, and returns how it is to end. */
  async answer(inquiry: Inquiry, reply: Reply): Promise<End> {
    let end = await this.#continueTurn(inquiry, reply);
    if (!end || (failedWith(end, RECOVERABLE) && !reply.shown)) end = await this.#catchUp(inquiry, reply);
    if (endedNormally(end)) end = (await this.#steer(inquiry, reply)) ?? end;

    const { memory } = this.residence;
    if (end.type === "done" && end.stopReason !== "cancelled") memory.seeReply(inquiry.history, reply.message);
    else if (reply.spoke) memory.seePartialReply(inquiry.history);
    if (end.type === "error" || end.stopReason !== "tool_calls") await this.conclude();
    return end;
  }

  cancel(): void {
    this.#run?.cancel();
  }

  /** Ends the turn if one still runs, and notes what the session keeps of it. */
  async conclude(): Promise<RunOutcome | undefined> {
    const outcome = await this.#run?.finish();
    this.#run = undefined;
    const breach = this.residence.connection?.session.breach;
    if (breach) this.facilities.breaches.set(this.residence.scope, breach);
    if (breach || (outcome && failedWith(outcome.end, SPOILING))) await this.residence.discard();
    else if (outcome) this.#note(outcome);
    return outcome;
  }

  #note({ end, notRun, ran }: RunOutcome): void {
    const { memory } = this.residence;
    if (endedNormally(end)) {
      memory.settle();
      memory.state.notRun = notRun.map((call) => `${call.name} ${JSON.stringify(call.arguments)}`);
      memory.state.toolTokens += ran.reduce((sum, call) => sum + tokensOfText(call.output ?? ""), 0);
    } else memory.state.alreadyRun.push(...ran.filter(({ kind }) => !HARMLESS.includes(kind)).map(describe));
  }

  /** The inline route: Cursor's turn goes on with the results, and nothing is sent again. */
  async #continueTurn(inquiry: Inquiry, reply: Reply): Promise<End | undefined> {
    const { connection, memory } = this.residence;
    const results = inquiry.resultsFrom(memory.length);
    if (!results || !connection?.canContinue(inquiry)) return undefined;
    const leg = this.#run?.resume(results);
    if (!leg) return undefined;
    memory.see(inquiry.history);
    return reply.follow(leg, connection.session.model, { afterBreak: true });
  }

  /** The route by prompt: the session is told all that it lacks. */
  async #catchUp(inquiry: Inquiry, reply: Reply): Promise<End> {
    const last = await this.conclude();
    const breach = this.facilities.breaches.get(this.residence.scope);
    if (breach && inquiry.request.kind === "turn") throw breach;
    reply.prepend(...(last?.unshown ?? []));
    const connection = await this.residence.connect(inquiry, reply);
    reply.signal.throwIfAborted();
    if (inquiry.request.kind === "turn") this.facilities.spare.keepLike(inquiry);
    return this.#prompt(connection, this.residence.memory.catchUp(inquiry), reply);
  }

  /** Gives a model that stopped at the fence one more turn, pointing it to the host's tool. */
  async #steer({ launch, tools }: Inquiry, reply: Reply): Promise<End | undefined> {
    const attempt = reply.rejected.findLast(
      ({ kind }) => isFenced(kind, launch.policy.fenced) && counterpart(kind, tools),
    );
    const tool = attempt && counterpart(attempt.kind, tools);
    const { connection } = this.residence;
    if (!tool || !connection || reply.signal.aborted) return undefined;
    await this.conclude();
    return this.#prompt(connection, steeringPrompt(describe(attempt), tool), reply);
  }

  #prompt(connection: Connection, prompt: Part[], reply: Reply): Promise<End> {
    this.#run = new Run(connection, prompt, this.facilities.limits);
    if (reply.signal.aborted) this.#run.cancel();
    return reply.follow(this.#run.firstLeg, connection.session.model, { afterBreak: reply.message.text !== "" });
  }
}

export function failedWith(end: End, codes: readonly ErrorCode[]): boolean {
  return end.type === "error" && codes.includes(end.error.code);
}

function describe({ kind, arguments: input }: ToolCall): string {
  return `${kind} ${JSON.stringify(input)}`;
}
