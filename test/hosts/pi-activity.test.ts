/** Seeing, limiting and stopping what real Pi has Cursor do, and starting Cursor ahead of it. */
import { describe, expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { settingsFile } from "../../src/core/settings.ts";
import { cursorx } from "../support/binary.ts";
import { installInPi, PI, OTHER_PROVIDER, PiHost, type PiVersion, runPi } from "../support/pi-host.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { listed, sessionsOpened } from "./observing.ts";

test("a task is in logs, usage, ps, /cursor-status and recordDir, and stop ends a turn that hangs", async () => {
  await using cli = standIn();
  await installInPi(cli);
  const recordings = join(cli.root, "recordings");
  await using pi = new PiHost(PI, cli, { env: { CURSORX_RECORD_DIR: recordings } });
  await pi.prompt(`!mcp bash {"command":"echo heron"}`);
  const hanging = pi.prompt("!stall");
  await until(() => cli.turns.length === 2);

  const running = (await listed(cli, "ps")).find(({ state }) => state === "answering");
  expect(running).toMatchObject({ host: "pi", cwd: cli.workspace, pid: cli.turns[0]!.pid });
  expect((await cursorx(["stop", running.id], cli)).exitCode).toBe(0);
  expect((await hanging).last.errorMessage).toContain("cursorx stop");
  expect((await pi.prompt("!say Again")).text).toBe("Again");

  const rows = await listed(cli, "logs");
  expect(rows).toMatchObject([
    { host: "pi", session: "spare", toolCalls: 1 },
    { session: "warm", error: "stopped" },
    { host: "pi" },
  ]);
  expect(await listed(cli, "usage")).toMatchObject([{ host: "pi", prompts: 3 }]);

  await runPi(PI, cli, { args: ["-p", "Elsewhere"] });
  await pi.command("prompt", { message: "/cursor-status" });
  expect(pi.notices.at(-1)).toMatch(/This conversation: 3 prompts, \d rebuilds?\nToday.*: 4 prompts/);

  const first = join(recordings, readdirSync(recordings).sort()[0]!);
  expect((await cursorx(["repl", "-p", "--replay", first, "Go"], cli)).stdout).toContain("heron");
});

test.each<PiVersion>([PI, "pi-0.73"])("%s does not retry a budget, and goes on once it is raised", async (version) => {
  await using cli = standIn({
    async model(turn) {
      for (;;) await turn.mcp("bash", { command: "true" });
    },
  });
  await installInPi(cli);
  const set = (settings) => Bun.write(settingsFile(cli.env), JSON.stringify(settings));
  await set({ maxToolCalls: 3, maxPromptsPerHour: 1 });
  await using pi = new PiHost(version, cli);

  const looped = await pi.prompt("Loop");
  expect([looped.calls.length, looped.last.errorMessage]).toEqual([3, expect.stringContaining("maxToolCalls")]);
  cli.model = (turn) => turn.say("Fine");
  expect((await pi.prompt("Again")).last.errorMessage).toContain("maxPromptsPerHour");
  await set({});
  expect((await pi.prompt("Once more")).text).toBe("Fine");
  expect([cli.turns.length, pi.events.filter(({ type }) => type === "auto_retry_start")]).toEqual([2, []]);
});

test("a request that waits for a process says so", async () => {
  await using cli = standIn();
  await installInPi(cli, {
    aside: `export default (pi) => pi.registerCommand("aside", { async handler(_, ctx) {
      const messages = [{ role: "user", content: "!stall", timestamp: 1 }];
      void ctx.modelRegistry.complete(ctx.model, { messages });
    } });`,
  });
  await using pi = new PiHost(PI, cli, { env: { CURSORX_MAX_AGENTS: "1" } });
  await pi.command("prompt", { message: "/aside" });
  await until(() => cli.turns.length === 1);
  await pi.command("prompt", { message: "Hello" });
  await until(() => pi.notices.join().includes("maxAgents"));
  pi.child.process.kill("SIGKILL");
});

describe("Cursor starts before the first message", () => {
  test.each<[PiVersion, string]>([
    [PI, "host"],
    [PI, "cursor"],
    ["pi-0.73", "host"],
    ["pi-0.53", "host"],
  ])("in %s with `tools: %s`, and again for a new session", async (version, tools) => {
    await using cli = standIn();
    await installInPi(cli);
    await using pi = new PiHost(version, cli, { env: { CURSORX_TOOLS: tools }, args: ["--api-key", "key_of_ada"] });
    const spare = await until(() => sessionsOpened(cli)[0], 60_000);
    expect(cli.turns).toEqual([]);
    await pi.prompt("Hello");
    expect(cli.turns[0]!.pid).toBe(spare);

    await pi.command("new_session");
    const waiting = () => sessionsOpened(cli).filter((pid) => pid !== spare && cli.living().includes(pid));
    if (version !== "pi-0.53") await until(() => !cli.living().includes(spare));
    const ready = await until(() => waiting().length > 0 && waiting());
    await pi.prompt("Hello");
    expect(ready).toContain(cli.turns[1]!.pid);
  });

  test("but not for another provider until Cursor is picked, nor for a listing, a script or a resumed session", async () => {
    await using cli = standIn();
    await installInPi(cli, { other: OTHER_PROVIDER });
    cli.processes.length = 0;
    await runPi(PI, cli, { args: ["--list-models"] });
    await using pi = new PiHost(PI, cli, { args: ["--model", "other/m"] });
    await pi.command("get_available_models");
    expect([pi.shimPid(), cli.processes]).toEqual([undefined, []]);

    await runPi(PI, cli, { args: ["-p", "Hello"] });
    expect(sessionsOpened(cli)).toHaveLength(1);
    await using resumed = new PiHost(PI, cli, { args: ["--continue"] });
    await resumed.command("get_state");
    expect(resumed.shimPid()).toBeUndefined();

    await pi.command("set_model", { provider: "cursor", modelId: "auto" });
    await until(() => sessionsOpened(cli).length === 2);
  });
});
