import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { REFUSED, RELEASED } from "../../src/cursor/prompts.ts";
import { knowledgeOf, labelsIn, rig } from "../support/rig.ts";
import { Host, hostTool, note, result, user } from "../support/bridge-host.ts";

/** What befalls the processes, what the user does to the history, and what the host does to it. */
const MISHAPS = ["kill", "restart", "huge", "resend", "aside"];
const EDITS = ["undo", "edit", "steer"];
const TIDYING = ["note", "dropNotes", "shorten", "pad", "clock"];

const BACKENDS = fc.constantFrom("acp", "acp", "print");

/** A chat that awaits a subagent makes way at once, so that the next step never waits. */
const TOOLS = [hostTool("read", "read"), hostTool("bash", "task")];

const steps = fc.array(
  fc.record({
    /** Three chats share two processes, so they evict each other. The last has no id. */
    chat: fc.constantFrom(0, 0, 1, 2, 2),
    change: fc.constantFrom("none", "none", "none", ...MISHAPS, ...EDITS, ...TIDYING),
    reply: fc.constantFrom(
      "text",
      "text",
      "one call",
      "one call",
      "two calls",
      "cancelled",
      "cancelled and dropped",
      "torn down",
      "failed",
      "spent",
      "stop sequence",
    ),
    obeysRelease: fc.boolean(),
  }),
  { minLength: 24, maxLength: 24 },
);

/**
 * Hosts and a model that act out the steps. Every piece of content has a label of its own. Those of notes and clocks
 * begin with "#passing", since a session may go on knowing them.
 */
class Play {
  labels = 0;
  ran = [];
  views = [];

  constructor(proxy) {
    this.proxy = proxy;
    this.chats = ["one", "two", undefined].map((hostSession) => {
      const rules = `${this.label("rules")}\n${"Keep to the style of the house.\n".repeat(20)}`;
      return {
        host: new Host(proxy, {
          hostSession,
          subagent: hostSession === "two",
          tools: TOOLS,
          instructions: rules,
          stop: ["END"],
        }),
        rules,
        open: [],
        passing: [],
      };
    });
    proxy.cli.model = (turn) => this.model(turn);
  }

  label(kind) {
    return `#${kind}${++this.labels}`;
  }

  async model(turn) {
    if (turn.tools.length === 0) return turn.say("#aside");
    for (;;) {
      const reply = this.step.reply === "spent" ? "text" : this.step.reply;
      if (this.step.reply === "spent" && !this.spent) {
        this.spent = true;
        return turn.fail("Upgrade your plan to continue");
      }
      this.views.push(labelsIn(knowledgeOf(turn)));
      if (reply === "failed") return turn.say("Half").then(() => turn.fail("Error: RetriableError: [canceled] closed"));
      await turn.say(`${this.label("said")} `);
      if (reply === "stop sequence") return turn.say("END").then(() => Bun.sleep(10));
      if (reply === "text") return;
      if (reply === "torn down") return turn.tearDown();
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
    const [{ proxy }, chat] = [this, this.chats[step.chat]];
    const { host } = chat;
    if (step.change === "kill") await proxy.cli.kill();
    if (step.change === "restart") await proxy.restart();
    this.addInput(chat, step.change);
    this.tidy(chat, step.change);
    if (step.change === "aside") await host.send({ kind: "aside", messages: [...host.chat.messages, user("#side")] });

    this.views = [];
    const [promptsBefore, wasSpent] = [proxy.prompts.length, this.spent];
    const history = labelsIn(JSON.stringify([host.chat.instructions, host.chat.messages]));
    if (step.reply.startsWith("cancelled")) await this.interrupt(host, step.reply === "cancelled");
    else {
      if (step.change === "resend" && step.reply.includes("call")) await host.send();
      chat.open = (await host.next([])).calls;
    }
    // The model acted once. It knew all of this history, and nothing that was undone or is another chat's.
    expect(this.views).toHaveLength(1);
    const prompts = proxy.prompts.slice(promptsBefore).map(({ purpose }) => purpose);
    // A request costs one prompt at most, and finding its model spent costs one more.
    const extra = this.spent && !wasSpent ? ["fallback"] : [];
    expect(prompts.length - extra.length).toBeLessThanOrEqual(1);
    expect(prompts.filter((purpose) => purpose === "fallback")).toEqual(extra);
    const known = this.views[0].filter((label) => history.includes(label) || !chat.passing.includes(label));
    expect(known.sort()).toEqual(history.sort());
  }

  addInput(chat, change) {
    const { messages } = chat.host.chat;
    const calls = chat.open.splice(0);
    for (const { id, arguments: input } of calls) {
      expect(this.ran).not.toContain(input.command);
      this.ran.push(input.command);
      messages.push(result(id, `${this.label("result")} ${"x".repeat(change === "huge" ? 50_000 : 200)}`));
    }
    const lastPrompt = messages.findLastIndex(({ role, content }) => role === "user" && !content[0].note);
    if (change === "undo" && lastPrompt >= 0) messages.length = lastPrompt;
    if (change === "edit" && lastPrompt >= 0) messages[lastPrompt] = user(this.label("edited"));
    if (calls.length === 0 || change === "steer" || change === "undo") messages.push(user(this.label("asked")));
  }

  tidy({ host: { chat }, rules, passing }, change) {
    const lastReply = chat.messages.findLastIndex(({ role }) => role === "assistant");
    const rewrite = (role, to) =>
      (chat.messages = chat.messages.map((old, index) =>
        old.role === role && index < lastReply && !old.content[0].note ? to(old, old.content[0].text) : old,
      ));
    if (change === "note" || change === "clock") passing.push(this.label("passing"));
    if (change === "note") chat.messages.push(note(passing.at(-1)));
    if (change === "clock") chat.instructions = rules + passing.at(-1);
    if (change === "dropNotes") chat.messages = chat.messages.filter(({ content }) => !content?.[0].note);
    if (change === "shorten") rewrite("tool", ({ callId }, text) => result(callId, text.split(" ")[0]));
    if (change === "pad") rewrite("user", (_old, text) => user(` ${text}\n`));
  }

  async interrupt(host, keepsPartial) {
    const abort = new AbortController();
    const { text } = await host.send({ signal: abort.signal, onEvent: ({ type }) => type === "text" && abort.abort() });
    if (keepsPartial) host.chat.messages.push({ role: "assistant", text, calls: [] });
  }
}

test("under any mix of mishaps no call runs twice, no result is lost and each model's view is its own history", async () => {
  const property = fc.asyncProperty(steps, fc.boolean(), BACKENDS, async (script, remembersCancelledTurns, backend) => {
    await using proxy = await rig({
      quirks: { remembersCancelledTurns },
      settings: { maxAgents: 2, backend, fallbackModels: ["composer-2.5"] },
      limits: { batchMs: 10_000 },
    });
    const play = new Play(proxy);
    for (const step of script) await play.act(step);
  });
  await fc.assert(property, {
    seed: Number(process.env.CURSORX_PROPERTY_SEED ?? 2026),
    numRuns: Number(process.env.CURSORX_PROPERTY_RUNS ?? 6),
    endOnFailure: true,
  });
}, 900_000);
