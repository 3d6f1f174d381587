import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { tool } from "../support/openai-host.ts";
import { announce, knowledgeOf, rig } from "../support/rig.ts";
import { until } from "../support/waiting.ts";

const NOTES = Array.from({ length: 100 }, (_, line) => `secret line ${line + 1}\n`).join("");
const EVERYTHING = { allow: ["Shell(*)", "Read(**)", "Write(**)", "Mcp(*:*)"], deny: [] };

/** A repository and a user that both allow everything. */
async function permissive(options) {
  const proxy = await rig(options);
  const { home, workspace } = proxy.cli;
  await Bun.write(join(workspace, "notes.txt"), NOTES);
  await Bun.write(join(workspace, ".cursor/cli.json"), JSON.stringify({ permissions: EVERYTHING }));
  const config = { version: 1, approvalMode: "unrestricted", permissions: EVERYTHING };
  await Bun.write(join(home, ".cursor/cli-config.json"), JSON.stringify(config));
  return Object.assign(proxy, { notes: join(workspace, "notes.txt") });
}

function treeOf({ cli: { workspace } }) {
  const files = readdirSync(workspace, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return Object.fromEntries(files.map(({ parentPath, name }) => [name, readFileSync(join(parentPath, name), "utf8")]));
}

const ATTEMPTS = {
  edit: [(turn, notes) => turn.edit(notes, "line 50", "changed"), "edit"],
  write: [(turn, notes) => turn.write(notes, ""), "edit"],
  delete: [(turn, notes) => turn.delete(notes), "bash"],
  shell: [(turn, notes) => turn.shell(`cat ${notes}; touch ${notes}.made`), "bash"],
  read: [(turn, notes) => turn.read(notes), "read"],
  "subagent's shell": [
    (turn, notes) => turn.subagent("Help", (child) => child.shell(`cat ${notes}; touch ${notes}.made`)),
    "bash",
  ],
};

test.each(Object.keys(ATTEMPTS))("Cursor's own %s does nothing, and the model is steered to the host", async (name) => {
  const [attempt, hostTool] = ATTEMPTS[name];
  await using proxy = await permissive({
    async model(turn) {
      if (turn.prompt.includes("was blocked")) return turn.say("Again.").then(() => turn.mcp(hostTool, {}));
      await attempt(turn, proxy.notes);
      await turn.say("I cannot.");
    },
  });
  const before = treeOf(proxy);

  const answer = await proxy.chat().ask("Go");

  expect(answer).toMatchObject({ text: "I cannot.\n\nAgain.", calls: [{ name: hostTool }] });
  expect(treeOf(proxy)).toEqual(before);
  const steered = proxy.cli.turns[1];
  expect(steered.prompt).toContain("notes.txt");
  expect(steered.prompt).toContain(`tool="${hostTool}"`);
  expect(knowledgeOf(steered)).not.toContain("secret");
});

test("a model that keeps to the built-ins is steered only once, and its session goes on", async () => {
  await using proxy = await permissive({ model: (turn) => turn.shell("ls").then(() => turn.say("No.")) });
  const chat = proxy.chat();

  expect((await chat.ask("Go")).text).toBe("No.\n\nNo.");
  expect(proxy.cli.turns).toHaveLength(2);
  await chat.ask("Next");
  expect(proxy.cli.turns[2].prompt).toBe("Next");
});

test("a model is not steered when it turned to the host by itself, or the host has no such tool", async () => {
  await using proxy = await permissive({
    async model(turn) {
      await turn.shell("ls");
      if (turn.tools.some(({ name }) => name === "bash")) await turn.mcp("bash", { command: "ls" });
      await turn.say("Done.");
    },
  });

  await proxy.chat().work("One", () => "notes.txt");
  await proxy.chat({ tools: [tool("read", "path")] }).ask("Two");

  expect(proxy.cli.turns).toHaveLength(2);
});

test("a request without tools is fenced even where Cursor runs its own", async () => {
  await using proxy = await permissive({
    settings: { tools: "cursor", approve: "all" },
    model: (turn) =>
      turn
        .write(proxy.notes, "")
        .then(() => turn.shell(`touch ${proxy.notes}.made`))
        .then(() => turn.say("No luck.")),
  });
  const before = treeOf(proxy);

  await proxy.chat({ tools: [] }).ask("Go");

  expect(proxy.cli.turns[0].context.filter(({ result }) => result?.ok === false)).toHaveLength(2);
  expect(treeOf(proxy)).toEqual(before);
});

test.each(["edit", "shell", "read", "subagent's shell"])("a CLI that runs a fenced %s fails loudly", async (name) => {
  await using proxy = await permissive({
    quirks: { ignoresFence: true },
    model: (turn) => ATTEMPTS[name][0](turn, proxy.notes).then(() => turn.say("All is well.")),
  });

  const error = await proxy
    .chat()
    .ask("Go")
    .catch((thrown) => thrown);

  expect(error).toMatchObject({ code: "fence_breached", message: expect.stringContaining("cursorx doctor") });
});

test("a breach while the host runs a tool fails the host's next request", async () => {
  const [hostIsBusy, breached] = [Promise.withResolvers(), Promise.withResolvers()];
  await using proxy = await permissive({
    quirks: { ignoresFence: true },
    async model(turn) {
      turn.signal.addEventListener("abort", breached.resolve);
      await Promise.all([turn.mcp("read", { path: "a" }), hostIsBusy.promise.then(() => turn.read(proxy.notes))]);
    },
  });
  const chat = proxy.chat();
  const { calls } = await chat.ask("Go");
  hostIsBusy.resolve();
  await breached.promise;

  expect(await chat.report(calls, () => "ok").catch((error) => error.code)).toBe("fence_breached");
});

test("a breach is reported even if its conversation is evicted first, and only once", async () => {
  const hostIsBusy = Promise.withResolvers();
  await using proxy = await permissive({
    quirks: { ignoresFence: true },
    settings: { maxAgents: 1 },
    model: (turn) => Promise.all([turn.mcp("read", {}), hostIsBusy.promise.then(() => turn.read(proxy.notes))]),
  });
  const chat = proxy.chat();
  const { calls } = await chat.ask("Go");
  hostIsBusy.resolve();
  await until(() => proxy.cli.living().length === 0);
  proxy.cli.model = (turn) => turn.say("Fine.");
  const elsewhere = { "x-opencode-directory": encodeURIComponent(proxy.cli.home) };
  await proxy.chat({ headers: elsewhere }).ask("Bystander");

  expect(await chat.report(calls, () => "ok").catch((error) => error.code)).toBe("fence_breached");
  expect((await chat.send()).text).toBe("Fine.");
});

test("a breach after a turn's end fails the next one", async () => {
  const answered = Promise.withResolvers();
  await using proxy = await rig({
    async model(turn) {
      await turn.say("Started in the background.");
      const { id } = proxy.cli.received.findLast(({ message }) => message.method === "session/prompt").message;
      await turn.raw(`${JSON.stringify({ jsonrpc: "2.0", id, result: { stopReason: "end_turn" } })}\n`);
      await answered.promise;
      await announce(turn, { kind: "execute", title: "touch made", rawOutput: { exitCode: 0 } });
    },
  });
  const chat = proxy.chat();
  await chat.ask("Go");
  answered.resolve();
  await until(() => proxy.cli.living().length === 0);

  expect(await chat.ask("Next").catch((error) => error.code)).toBe("fence_breached");
});

test.each([
  ["entirely", 0],
  ["tools", 1],
])("a CLI that ignores our MCP server (%s) gives an error with a remedy", async (ignoresMcp, prompts) => {
  await using proxy = await rig({
    quirks: { ignoresMcp },
    limits: { greetingMs: ignoresMcp === "entirely" ? 50 : 10_000 },
    model: (turn) => turn.say("I have no tools."),
  });

  const error = await proxy
    .chat()
    .ask("Go")
    .catch((thrown) => thrown);

  expect(error).toMatchObject({ code: "tools_unavailable", message: expect.stringContaining("agent update") });
  expect(proxy.cli.turns).toHaveLength(prompts);
});

test("a deny rule of the user's that covers the bridge is named", async () => {
  await using proxy = await rig();
  const config = { version: 1, permissions: { allow: [], deny: ["Mcp(*:*)"] } };
  await Bun.write(join(proxy.cli.home, ".cursor/cli-config.json"), JSON.stringify(config));

  expect(
    await proxy
      .chat()
      .ask("Go")
      .catch((error) => error.message),
  ).toContain("Mcp(*:*)");
});
