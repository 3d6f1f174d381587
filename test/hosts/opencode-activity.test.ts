/** Seeing, limiting and stopping what real OpenCode has Cursor do, and starting Cursor ahead of it. */
import { describe, expect, test } from "bun:test";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { settingsFile } from "../../src/core/settings.ts";
import { cursorx } from "../support/binary.ts";
import { openCode } from "../support/opencode-host.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { listed, sessionsOpened } from "./observing.ts";

/** A second provider, which is never sent a message. */
const WITH_ANOTHER = {
  enabled_providers: ["cursor", "other"],
  provider: {
    other: { npm: "@ai-sdk/openai-compatible", options: { baseURL: "http://127.0.0.1:0/v1" }, models: { m: {} } },
  },
};

const SHORTCUTS = { models: "\x18m", newSession: "\x18n" };

describe.each([1, 2] as const)("OpenCode %d", (major) => {
  const shell = major === 1 ? "bash" : "shell";

  test("has a task in logs, usage, ps and recordDir; stop ends a turn that hangs; no budget is retried", async () => {
    await using cli = standIn({
      model: async (turn) => turn.say((await turn.mcp(shell, { command: "echo heron" })).text),
    });
    const recordings = join(cli.root, "recordings");
    const set = (settings) => Bun.write(settingsFile(cli.env), JSON.stringify(settings));
    await set({ maxToolCalls: 3, maxPromptsPerHour: 3, recordDir: recordings });
    await using host = await openCode(major, cli);
    await host.serve();
    const { session } = await host.run("Go");

    cli.model = (turn) => turn.stall();
    const hanging = host.run("Hang", { session });
    await until(() => cli.turns.length === 2, 60_000);
    const running = (await listed(cli, "ps")).find(({ state }) => state === "answering");
    expect(running).toMatchObject({ host: "opencode", cwd: cli.workspace, pid: cli.turns[0]!.pid });
    await cursorx(["stop", running.id], cli);
    expect((await hanging).errors).toEqual([expect.stringContaining("cursorx stop")]);

    cli.model = async (turn) => {
      for (let call = 0; ; call++) await turn.mcp(shell, { command: `echo ${call}` });
    };
    const looped = await host.run("Loop", { session });
    expect([looped.tools.length, looped.errors]).toEqual([3, [expect.stringContaining("maxToolCalls")]]);
    cli.model = (turn) => turn.say("Fine");
    expect((await host.run("Again", { session })).errors).toEqual([expect.stringContaining("maxPromptsPerHour")]);
    await set({});
    expect((await host.run("Once more", { session })).text).toBe("Fine");

    const rows = await listed(cli, "logs");
    expect(rows.map(({ host: name, error }) => `${name} ${error ?? "ok"}`)).toEqual(
      ["ok", "stopped", "budget", "budget", "ok"].map((outcome) => `opencode ${outcome}`),
    );
    expect(await listed(cli, "usage")).toMatchObject([{ host: "opencode", prompts: 4 }]);
    const first = join(recordings, readdirSync(recordings).sort()[0]!);
    expect((await cursorx(["repl", "-p", "--replay", first, "Go"], cli)).stdout).toContain("heron");
  });

  test("starts Cursor in its terminal before the first message, also with a local copy beside the global one", async () => {
    await using cli = standIn({ model: (turn) => turn.say("Heron") });
    await using host = await openCode(major, cli, { config: { ...WITH_ANOTHER, model: "cursor/gpt-5.5" } });
    await host.installLocally();
    await using tui = await host.tui();
    const spare = await until(() => sessionsOpened(cli)[0], 60_000);
    expect(cli.turns).toEqual([]);
    await tui.send("Hello");
    await tui.draws("Heron");
    expect(cli.turns).toMatchObject([{ pid: spare, model: { id: "gpt-5.5" } }]);
    expect(tui.screen.raw).not.toMatch(/plugins? failed/i);
    if (major === 1) return;

    await until(() => sessionsOpened(cli).length === 2);
    await cursorx(["stop", "--all"], cli);
    tui.type(SHORTCUTS.newSession);
    await until(() => sessionsOpened(cli).length === 3);
  });

  test("starts nothing in its terminal for another provider, until a Cursor model is picked", async () => {
    await using cli = standIn();
    await using host = await openCode(major, cli, {
      config: { ...WITH_ANOTHER, model: major === 1 ? "cursor/auto" : "other/m" },
    });
    cli.processes.length = 0;
    await using tui = await host.tui(major === 1 ? ["-m", "other/m"] : []);
    tui.type(SHORTCUTS.models);
    await tui.draws("Composer");
    expect([cli.processes, await host.proxies()]).toEqual([[], []]);
    // The list is reordered while it loads, so only a search finds a certain row. Its variants may then be offered.
    await tui.send("Composer");
    using _ = setInterval(() => tui.type("\r"), 500);
    await until(() => sessionsOpened(cli).length === 1);
  });
});

test("another plugin of OpenCode 2 can call generate.text with a Cursor model, before any session has", async () => {
  await using cli = standIn({ model: (turn) => turn.say(`${turn.model.id} has ${turn.tools.length} tools`) });
  await using host = await openCode(2, cli);
  const plugin = `export default { id: "other", async setup(context) {
    const model = { providerID: "cursor", id: "composer-2.5" };
    const methods = { ask: { input: { type: "string" }, output: { type: "string" } } };
    await context.rpc.register({ id: "other", methods, events: {} }, {
      ask: async (prompt) => (await context.generate.text({ model, prompt })).text,
    });
  } };`;
  writeFileSync(join(host.configFolder, "plugins/other.js"), plugin);
  await host.serve();
  await until(async () => (await host.models()).includes("composer-2.5"));
  expect(await host.api("POST", "/api/rpc/other/ask", { input: "Hello" })).toEqual({
    output: "composer-2.5 has 0 tools",
  });
  expect(cli.turns).toMatchObject([{ prompt: expect.stringContaining("Hello") }]);
});
