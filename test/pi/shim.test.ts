/** `cursorx pi-shim` as a process, between a scripted Pi and the stand-in. */
import { expect, test } from "bun:test";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { settingsFile } from "../../src/core/settings.ts";
import { latestRows } from "../../src/engine/journal-queries.ts";
import { MAX_LINE_BYTES } from "../../src/wire/lines.ts";
import { binary, cursorx } from "../support/binary.ts";
import { ShimClient, ShimSession } from "../support/pi-shim-client.ts";
import { sandbox } from "../support/sandbox.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

test.each([
  ["y", true],
  ["", false],
])("at a terminal it explains itself, and the answer %p installs the extension: %p", async (answer, installed) => {
  using box = sandbox();
  let screen = "";
  const child = Bun.spawn([await binary(), "pi-shim"], {
    env: box.env,
    terminal: { data: (_terminal, bytes) => void (screen += Buffer.from(bytes).toString()) },
  });
  await until(() => /Pi starts it.*Install the extension/s.test(screen));
  child.terminal!.write(`${answer}\n`);
  expect(await child.exited).toBe(0);
  child.terminal!.close();
  expect(existsSync(join(box.home, ".pi/agent/extensions/cursorx.js"))).toBe(installed);
});

test("a mistake in the settings fails a turn, and a change to them applies to the next", async () => {
  await using cli = standIn();
  await using shim = await ShimClient.start(cli);
  const session = new ShimSession(shim);
  const file = settingsFile(cli.env);
  mkdirSync(dirname(file), { recursive: true });
  const promptUnder = (settings: string) => (writeFileSync(file, settings), session.prompt("!shell echo hi"));

  expect((await promptUnder('{"aprove":"all"}')).error).toContain("Did you mean approve?");
  expect((await promptUnder('{"tools":"cursor","approve":"all"}')).cards).toMatchObject([{ text: "hi\nExit 0" }]);
  expect((await promptUnder('{"tools":"cursor","approve":"none"}')).cards).toMatchObject([{ failed: true }]);
});

test("--record keeps a turn when Pi goes on to ask for the models", async () => {
  await using cli = standIn();
  const file = join(cli.root, "turn.jsonl");
  {
    await using shim = await ShimClient.start(cli, ["--record", file]);
    await new ShimSession(shim).prompt("!say Heron");
    await shim.request({ type: "models" });
  }
  expect((await cursorx(["repl", "-p", "--replay", file, "Go"], cli)).stdout).toContain("Heron");
});

test("a project's hooks run only once the user has trusted it, and that is asked once", async () => {
  await using cli = standIn();
  const hooks = { version: 1, hooks: { sessionStart: [{ command: "touch hooked" }] } };
  await Bun.write(join(cli.workspace, ".cursor/hooks.json"), JSON.stringify(hooks));
  await using shim = await ShimClient.start({ ...cli, env: { ...cli.env, CURSORX_TOOLS: "cursor" } });
  const session = new ShimSession(shim);

  expect((await session.prompt("Hi", { choose: () => "Reject" })).error).toContain("hooks.json");
  expect(existsSync(join(cli.workspace, "hooked"))).toBe(false);
  expect((await session.prompt("!say Yes", { choose: () => "Trust" })).text).toBe("Yes");
  expect((await session.prompt("!say Again")).replies).toMatchObject([{ type: "text" }, { type: "done" }]);
  expect(existsSync(join(cli.workspace, "hooked"))).toBe(true);
});

test("after a drop the turn goes on with a notice, and the next message finds its session", async () => {
  await using cli = standIn({
    async model(turn) {
      cli.model = (later) => later.say("Done");
      await turn.write("a.txt", "x");
      await turn.say("Half");
      await turn.fail("Error: ConnectError: [unavailable] read ECONNRESET");
    },
  });
  await using shim = await ShimClient.start({ ...cli, env: { ...cli.env, CURSORX_TOOLS: "cursor" } });
  const session = new ShimSession(shim);

  const { error, text, replies } = await session.prompt("Go");
  expect([error, text]).toEqual([undefined, expect.stringMatching(/(^|\n)Done$/)]);
  expect(replies).toContainEqual({ type: "notice", text: expect.any(String) });
  await session.prompt("Again");
  expect(latestRows(cli.env, 9)).toMatchObject([{ purpose: "user" }, { purpose: "goOn" }, { session: "warm" }]);
});

test("a line over the limit ends it with the cause", async () => {
  using box = sandbox();
  const { exitCode, stderr } = await cursorx(["pi-shim"], { env: box.env, stdin: "x".repeat(MAX_LINE_BYTES + 1) });
  expect(exitCode).toBe(1);
  expect(stderr).toContain("Pi sent a request of over 128 MB");
});

test("a Pi that stops reading holds Cursor back, and then gets every byte", async () => {
  const [chunk, count] = ["x".repeat(16_384), 2048];
  let sent = 0;
  await using cli = standIn({
    async model(turn) {
      for (; sent < count; sent += 16) await turn.flood(16, chunk);
    },
  });
  await using shim = await ShimClient.start(cli);
  const reading = Promise.withResolvers<void>();
  const run = new ShimSession(shim).prompt("Go", { onReply: () => reading.promise });

  let [last, still] = [0, 0];
  await until(() => {
    [last, still] = [sent, sent > 0 && sent === last ? still + 1 : 0];
    return still > 50;
  });
  expect(sent).toBeLessThan(count / 4);
  reading.resolve();
  expect((await run).text.length).toBe(chunk.length * count);
});

test.each(["the end of its input", "SIGTERM", "SIGHUP", "SIGINT"] as const)(
  "%s ends it in the middle of a card, and Cursor with it",
  async (ending) => {
    await using cli = standIn();
    await using shim = await ShimClient.start({ ...cli, env: { ...cli.env, CURSORX_TOOLS: "cursor" } });
    const asked = Promise.withResolvers<void>();
    const run = new ShimSession(shim).prompt("!shell sleep 600", { choose: () => (asked.resolve(), "Allow") });
    await asked.promise;
    if (ending === "the end of its input") void shim.child.close();
    else shim.child.process.kill(ending);
    expect(await shim.child.process.exited).toBe(0);
    expect((await run).error).toBeDefined();
    await until(() => cli.living().length === 0);
    expect(await shim.child.stderr).toBe("");
  },
);
