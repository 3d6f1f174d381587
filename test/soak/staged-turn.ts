import { REFUSED, RELEASED } from "../../src/cursor/prompts.ts";
import { knowledgeOf, labelsIn } from "../support/rig.ts";
import type { ModelTurn } from "../support/stand-in/stand-in.ts";
import { SUBAGENT, TOOL } from "./dialects.ts";
import type { Converse } from "./front.ts";
import type { Ledger } from "./ledger.ts";
import type { Mishap, TurnPlan } from "./plan.ts";
import { FALLBACK_MODEL, type Site } from "./site.ts";
import { unlessHung, Violation } from "./violation.ts";

const GARBAGE = [
  "Warning: a banner",
  '{"jsonrpc":"2.0","method":"session/upd',
  "null",
  '{"jsonrpc":"2.0","id":987654,"result":{}}',
  '{"type":"unheard of","method":7}',
  "\u0000\u001b[2J\ufffd",
  "[".repeat(1000),
];
/** More than the pipes and sockets on its way can hold. */
const FLOOD = { count: 1024, chunk: "~".repeat(8192) };
/** Longer than a process may be idle. */
const SLOW_TOOL_MS = 2000;
/** The mishaps that may cost a second prompt without failing a request. Any other turn that succeeds at once costs one. */
const COSTLY: (Mishap | undefined)[] = [
  "crash",
  "network failure",
  "built-in call",
  "spent model",
  "huge result",
  "subagent",
];
const MOST_ATTEMPTS = 10;

/** One turn of the plan, with both its parts: the host's, and the model's. */
export class StagedTurn {
  /** Whether the mishap came. A failure can get in its way. */
  struck = false;
  failures = 0;
  prompts = 0;
  #abort = new AbortController();
  #aftermath: Promise<unknown> | undefined;
  /** Whether the mishap accounts for the next failure. */
  #excused = false;
  #cursorPid: number | undefined;

  constructor(
    readonly plan: TurnPlan,
    private readonly site: Site,
    private readonly ledger: Ledger,
  ) {}

  /** The host's part: asks, and tries again after each failure that has a cause. */
  async host(converse: Converse): Promise<void> {
    let prompt: string | undefined = this.ledger.ask(this.plan.number);
    for (;;) {
      await this.site.ready;
      const began = performance.now();
      try {
        const said = await unlessHung(this.#attempt(converse, prompt), this.site.patience, "a request");
        this.ledger.checkAnswer(said);
        // A kill just ahead of the flood is made up for in silence, by a turn that has none.
        const spared = !said.includes("~") && this.site.disturbedSince(began);
        if (this.plan.mishap === "flood" && this.struck && this.failures === 0 && !spared) checkFlood(said);
        if (this.failures === 0 && !this.site.disturbedSince(began)) this.#checkPrompts();
        return void (await this.#aftermath);
      } catch (error) {
        if (error instanceof Violation) throw error;
        const excused = this.#excused || this.site.disturbedSince(began);
        if (!excused || ++this.failures === MOST_ATTEMPTS) throw new Violation("failed without cause", String(error));
        this.#excused = false;
        prompt = this.plan.resends ? undefined : "Go on.";
      }
    }
  }

  /** The model's part. It goes by its context alone: it calls for each result that it lacks, and says what it knows. */
  async model(turn: ModelTurn): Promise<void> {
    const { number, rounds } = this.plan;
    this.prompts++;
    this.#cursorPid = turn.pid;
    for (const [round, size] of rounds.entries()) {
      const known = labelsIn(knowledgeOf(turn));
      const calls = Array.from({ length: size }, (_, index) => `${number}-${round}-${index}`);
      const lacking = calls.filter((call) => !known.includes(`#result-${call}`));
      if (lacking.length === 0) continue;
      await turn.say("Let me ", "look. ");
      await this.#stumble(turn, round);
      const tool = this.plan.mishap === "subagent" && !this.struck ? SUBAGENT : TOOL;
      const results = await Promise.all(lacking.map((call) => turn.mcp(tool, { call, stamp: crypto.randomUUID() })));
      if (results.some(({ text }) => text === RELEASED || text === REFUSED)) return;
    }
    await this.#stumble(turn, rounds.length);
    await turn.say(`Answer ${number} `, `knows [${labelsIn(knowledgeOf(turn)).join(" ").replaceAll("#", "")}]`);
  }

  async #attempt(converse: Converse, prompt: string | undefined): Promise<string> {
    this.#abort = new AbortController();
    if (this.#takes("garbage from the host")) {
      for (const garbage of GARBAGE) await this.site.front.sendGarbage(garbage).catch(this.#unlessDisturbed);
    }
    this.#reach("request", 0);
    let lags = this.plan.mishap === "flood" ? 10 : 0;
    return converse(prompt, {
      signal: this.#abort.signal,
      onText: async () => (lags-- > 0 ? Bun.sleep(this.plan.delayMs) : undefined),
      runTool: (input) => this.#runTool(String(input.call), String(input.stamp)),
    });
  }

  readonly #unlessDisturbed = (error: unknown): void => {
    if (!this.site.disturbedSince(performance.now())) throw new Violation("failed without cause", String(error));
  };

  async #runTool(call: string, stamp: string): Promise<string> {
    const result = this.ledger.run(call, stamp);
    const round = Number(call.split("-")[1]);
    this.#reach("tool", round);
    if (this.#takes("slow tool")) await Bun.sleep(SLOW_TOOL_MS);
    else if (this.#takes("subagent")) await this.#runSubagent();
    else if (this.plan.mishap) await Bun.sleep(this.plan.delayMs / 10);
    this.#reach("request", round + 1);
    return this.#takes("huge result") ? `${"x".repeat(50_000)} ${result}` : result;
  }

  /** A conversation of its own, for which this one waits. It may need this one's place. */
  async #runSubagent(): Promise<void> {
    const began = performance.now();
    const hooks = { signal: this.#abort.signal, onText: async () => {}, runTool: async () => "" };
    await this.site.front
      .newConversation(1)("Help out.", hooks)
      .catch((error: unknown) => {
        if (!this.site.disturbedSince(began)) throw new Violation("failed without cause", String(error));
      });
  }

  #checkPrompts(): void {
    const allowed = 1 + Number(this.struck && COSTLY.includes(this.plan.mishap));
    if (this.prompts > allowed) throw new Violation("wasted prompt", `${this.prompts} in place of ${allowed}`);
  }

  async #stumble(turn: ModelTurn, round: number): Promise<void> {
    this.#reach("model", round);
    if (round !== this.plan.round) return;
    if (this.#takes("garbage from Cursor")) await turn.raw(`${GARBAGE.join("\n")}\r\n\n`);
    if (this.#takes("built-in call")) await turn.shell("echo built in");
    if (this.#takes("flood")) await turn.flood(FLOOD.count, FLOOD.chunk);
    if (turn.model.id !== FALLBACK_MODEL && this.#takes("spent model")) {
      await turn.fail("Upgrade your plan to continue");
    }
    if (this.#failsBy("crash")) await turn.crash();
    if (this.#failsBy("network failure")) await turn.fail("Error: RetriableError: [unavailable] Connection stalled");
    if (this.#failsBy("stall") || this.#failsBy("freeze")) {
      if (this.plan.mishap === "freeze") this.site.signalCursor(turn.pid, "SIGSTOP");
      this.#later(() => this.#disconnect());
      await turn.stall();
    }
  }

  /** Sets off a mishap from outside, if this is its moment. */
  #reach(moment: TurnPlan["moment"], round: number): void {
    if (moment !== this.plan.moment || round !== this.plan.round) return;
    const { site, plan } = this;
    if (this.#takes("disconnect")) this.#later(() => this.#disconnect());
    if (this.#takes("kill of its Cursor")) this.#later(() => site.killCursor(this.#cursorPid));
    if (this.#takes("kill of any Cursor")) this.#later(() => site.killCursor(site.cli.living().at(-plan.number % 3)));
    if (this.#takes("kill of cursorx")) this.#later(() => site.restart("SIGKILL"));
    if (this.#takes("restart of cursorx")) this.#later(() => site.restart("SIGTERM"));
    if (this.#takes("pause")) {
      const pid = this.#cursorPid;
      site.signalCursor(pid, "SIGSTOP");
      this.#later(() => site.signalCursor(pid, "SIGCONT"), 10 * plan.delayMs);
    }
  }

  #disconnect(): void {
    this.#excused = true;
    this.#abort.abort();
  }

  #later(act: () => unknown, delayMs = this.plan.delayMs): void {
    this.#aftermath = Bun.sleep(delayMs).then(act);
    // The host's part awaits it at its end.
    this.#aftermath.catch(() => {});
  }

  /** True once in a turn, for the planned mishap. */
  #takes(mishap: Mishap): boolean {
    if (this.struck || this.plan.mishap !== mishap) return false;
    return (this.struck = true);
  }

  #failsBy(mishap: Mishap): boolean {
    return this.#takes(mishap) && (this.#excused = true);
  }
}

function checkFlood(said: string): void {
  const length = said.lastIndexOf("~") + 1 - said.indexOf("~");
  if (length !== FLOOD.count * FLOOD.chunk.length) throw new Violation("lost", `${length} characters of a flood came`);
}
