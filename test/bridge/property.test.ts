import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { REFUSED, RELEASED } from "../../src/cursor/prompts.ts";
import { knowledgeOf, labelsIn, rig } from "../support/rig.ts";
import { until } from "../support/waiting.ts";

const MISHAPS = ["none", "none", "none", "kill", "evict", "restart", "undo", "edit", "steer", "huge", "resend"];

const steps = fc.array(
  fc.record({
    mishap: fc.constantFrom(...MISHAPS),
    reply: fc.constantFrom("text", "text", "one call", "one call", "two calls", "cancelled", "cancelled and dropped"),
    obeysRelease: fc.boolean(),
  }),
  { minLength: 14, maxLength: 14 },
);

/** A host and a model that act out the steps. Every piece of content has a label of its own. */
class Play {
  labels = 0;
  ran = [];
  views = [];
  open = [];

  constructor(proxy) {
    this.proxy = proxy;
    this.chat = proxy.chat({ headers: { "x-opencode-session-id": "play" } });
    proxy.cli.model = (turn) => this.model(turn);
  }

  label(kind) {
    return `#${kind}${++this.labels}`;
  }

  async model(turn) {
    if (turn.prompt.includes("Bystander")) return turn.say("Hello.");
    for (;;) {
      const { reply } = this.step;
      this.views.push(labelsIn(knowledgeOf(turn)).sort());
      await turn.say(`${this.label("said")} `);
      if (reply === "text") return;
      if (reply.startsWith("cancelled")) return turn.stall();
      const commands = Array.from({ length: reply === "two calls" ? 2 : 1 }, () => this.label("call"));
      const results = await Promise.all(commands.map((command) => turn.mcp("bash", { command })));
      if (!results.some(({ text }) => text === RELEASED || text === REFUSED)) continue;
      if (!this.step.obeysRelease) await turn.mcp("bash", { command: commands[0] }).then(() => turn.stall());
      return;
    }
  }

  async act(step) {
    this.step = step;
    const { chat, proxy } = this;
    if (step.mishap === "kill") await proxy.cli.kill();
    if (step.mishap === "restart") await proxy.restart();
    if (step.mishap === "evict") await proxy.chat().ask(`Bystander ${++this.labels}`);
    this.addInput(step.mishap);

    this.views = [];
    const history = labelsIn(JSON.stringify(chat.messages)).sort();
    if (step.reply.startsWith("cancelled")) await this.interrupt(step.reply === "cancelled");
    else {
      if (step.mishap === "resend" && step.reply !== "text") await chat.send();
      this.open = (await chat.next([])).calls;
    }
    // The model acted once, knowing every prompt, call and result of the history and nothing else.
    expect(this.views).toEqual([history]);
  }

  addInput(mishap) {
    const { messages } = this.chat;
    const calls = this.open.splice(0);
    for (const { id, arguments: input } of calls) {
      expect(this.ran).not.toContain(input.command);
      this.ran.push(input.command);
      const content = `${this.label("result")} ${mishap === "huge" ? "x".repeat(50_000) : ""}`;
      messages.push({ role: "tool", tool_call_id: id, content });
    }
    const lastPrompt = messages.findLastIndex(({ role }) => role === "user");
    if (mishap === "undo" && lastPrompt >= 0) messages.length = lastPrompt;
    if (mishap === "edit" && lastPrompt >= 0) messages[lastPrompt] = { role: "user", content: this.label("edited") };
    if (calls.length === 0 || mishap === "steer" || mishap === "undo")
      messages.push({ role: "user", content: this.label("asked") });
  }

  async interrupt(keepsPartial) {
    const abort = new AbortController();
    let partial = "";
    const sending = this.chat.send({ signal: abort.signal, onText: (text) => (partial += text) });
    await Promise.race([sending, until(() => partial)]);
    abort.abort();
    await sending.catch(() => {});
    if (keepsPartial) this.chat.messages.push({ role: "assistant", content: partial });
  }
}

test("under any mix of mishaps no call runs twice, no result is lost and the model's view is the history", async () => {
  const property = fc.asyncProperty(steps, fc.boolean(), async (script, remembersCancelledTurns) => {
    await using proxy = await rig({
      quirks: { remembersCancelledTurns },
      settings: { maxAgents: 1 },
      limits: { awaitingMs: 0, batchMs: 10_000 },
    });
    const play = new Play(proxy);
    for (const step of script) await play.act(step);
  });
  await fc.assert(property, {
    seed: 2026,
    numRuns: Number(process.env.CURSORX_PROPERTY_RUNS ?? 8),
    endOnFailure: true,
  });
}, 900_000);
