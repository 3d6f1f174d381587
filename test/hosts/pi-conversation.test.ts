import { describe, expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { installInPi, PI, PiHost, type PiVersion, runPi, withCursorTools } from "../support/pi-host.ts";
import { type ModelTurn, standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** `/tree` has no RPC command. This goes back to just before the latest prompt. */
const UNDO = `export default (pi) => pi.registerCommand("undo", {
  handler: (summarize, ctx) =>
    ctx.navigateTree(ctx.sessionManager.getBranch().findLast((it) => it.message?.role === "user").id, { summarize: !!summarize }),
});`;

/** The marked words that the model can see, in order. Prompts hold ASK-n and answers REPLY-n. */
const known = ({ context }: ModelTurn) => JSON.stringify(context).match(/(ASK|REPLY|SUMMARY)-\d/g) ?? [];
const answering = (turn: ModelTurn) =>
  turn.say(turn.prompt.includes("summarization") ? "SUMMARY-1" : known(turn).at(-1)!.replace("ASK", "REPLY"));

describe.each<PiVersion>([PI, "pi-0.73"])("%s", (version) => {
  test("the whole system prompt and an image arrive, and each token shows before the next is sent", async () => {
    await using cli = standIn();
    writeFileSync(join(cli.workspace, "AGENTS.md"), "Always answer in Latin.");
    await installInPi(cli, {
      spy: `export default (pi) => pi.on("agent_start", (_, ctx) => ctx.ui.notify(ctx.getSystemPrompt()));`,
    });
    await using pi = new PiHost(version, cli);
    const shown = (delta: string) => pi.waitFor((event) => JSON.stringify(event).includes(`"delta":"${delta}"`));
    cli.model = async (turn) => {
      await turn.think("Hm");
      await shown("Hm");
      for (const token of ["Sal", " ", "ve"]) await turn.say(token).then(() => shown(token));
    };
    const run = await pi.prompt("Hello", { images: [{ type: "image", mimeType: "image/png", data: PIXEL }] });

    expect(run).toMatchObject({ thinking: "Hm", text: "Sal ve", last: { usage: { cost: { total: 0 } } } });
    expect(pi.notices[0]).toContain("Always answer in Latin.");
    expect(cli.turns[0]!.prompt).toContain(pi.notices[0]!);
    expect(cli.turns[0]!.images).toEqual([{ mimeType: "image/png", data: PIXEL }]);
  });

  test("after /tree, /fork, a restart and compaction, the model knows exactly Pi's history", async () => {
    await using cli = standIn({ model: answering });
    await installInPi(cli, { undo: UNDO });
    let pi = new PiHost(version, cli);
    await using _last = { [Symbol.asyncDispose]: () => pi[Symbol.asyncDispose]() };
    const ask = async (prompt: string) => (await pi.prompt(prompt), known(cli.turns.at(-1)!).join(" "));

    await ask("ASK-1");
    await ask("ASK-2");
    await pi.command("prompt", { message: "/undo" });
    expect(await ask("ASK-3")).toBe("ASK-1 REPLY-1 ASK-3 REPLY-3");

    const { messages } = await pi.command<{ messages: { entryId: string; text: string }[] }>("get_fork_messages");
    await pi.command("fork", { entryId: messages.find(({ text }) => text === "ASK-3")!.entryId });
    expect(await ask("ASK-4")).toBe("ASK-1 REPLY-1 ASK-4 REPLY-4");

    const { sessionFile } = await pi.command<{ sessionFile: string }>("get_state");
    await pi.child.close();
    await until(() => cli.living().length === 0);
    pi = new PiHost(version, cli, { args: ["--session", sessionFile] });
    expect(await ask("ASK-5")).toBe("ASK-1 REPLY-1 ASK-4 REPLY-4 ASK-5 REPLY-5");
    expect(cli.turns.at(-1)!.prompt).not.toContain("ASK-4");

    await pi.command("compact");
    const kept = JSON.stringify(await pi.command("get_messages")).match(/(ASK|REPLY|SUMMARY)-\d/g)!;
    expect(kept).toContain("SUMMARY-1");
    expect(kept).not.toContain("ASK-1");
    expect(await ask("ASK-6")).toBe([...kept, "ASK-6", "REPLY-6"].join(" "));
  });

  test.each(["host", "cursor"])(
    "with `tools: %s`, the session that holds the history writes its summary, in one prompt",
    async (tools) => {
      await using cli = standIn({
        async model(turn) {
          await (tools === "host" ? turn.mcp("read", { path: "notes.txt" }) : turn.read("notes.txt"));
          await answering(turn);
        },
      });
      writeFileSync(join(cli.workspace, "notes.txt"), "Notes");
      await installInPi(cli);
      await using pi = new PiHost(version, cli, { env: { CURSORX_TOOLS: tools } });
      await pi.prompt(`${"word ".repeat(100_000)}ASK-1`);
      await pi.prompt("ASK-2");
      const { summary } = await pi.command("compact", { customInstructions: "Mind the heron" });

      expect(summary.match(/SUMMARY-1|notes.txt/g)).toEqual(["SUMMARY-1", ...(tools === "host" ? ["notes.txt"] : [])]);
      expect(cli.turns.map(({ sessionId }) => sessionId)).toEqual(Array(3).fill(cli.turns[0].sessionId));
      expect(cli.turns[2].prompt).toContain("Mind the heron");
      expect(cli.turns[2].prompt.length).toBeLessThan(0.02 * 500_000);
    },
  );

  test("a summary knows nothing that /tree took back, and that of a branch only the branch", async () => {
    await using cli = standIn({ model: answering });
    await installInPi(cli, { undo: UNDO });
    await using pi = new PiHost(version, cli);
    for (const prompt of ["ASK-1", "ASK-2"]) await pi.prompt(prompt);
    await pi.command("prompt", { message: "/undo summarize" });
    expect(known(cli.turns[2])).not.toContain("ASK-1");

    await pi.prompt("ASK-3");
    await pi.prompt("ASK-4");
    await pi.command("prompt", { message: "/undo" });
    await pi.command("compact");
    expect(cli.turns.slice(5).flatMap(known)).toContain("ASK-3");
    expect(cli.turns.slice(5).flatMap(known)).not.toContain("ASK-4");
  });

  test("a full context makes Pi compact once, in a session that has no tools", async () => {
    const allowed: boolean[] = [];
    await using cli = standIn({
      async model(turn) {
        if (turn.prompt.includes("summarization")) allowed.push((await turn.write("summary.txt", "x")).ok);
        await answering(turn);
      },
    });
    await installInPi(cli);
    await using pi = new PiHost(version, cli);
    const { last } = await pi.prompt(`${"word ".repeat(140_000)}ASK-1`);
    expect(last.usage!.totalTokens).toBeWithin(184_000, 200_000);
    await pi.waitFor(({ type }) => type === "compaction_end");

    expect((await pi.prompt("ASK-2")).last.usage!.totalTokens).toBeLessThan(30_000);
    expect(pi.events.filter(({ type }) => type === "compaction_start")).toHaveLength(1);
    expect([...new Set(allowed)]).toEqual([false]);
  });

  test("Pi retries a safe failure, stops at an unsafe one, and compacts on an overflow", async () => {
    await using cli = standIn();
    await installInPi(withCursorTools(cli));
    await using pi = new PiHost(version, cli);
    const failOnce = (wording: string, first: (turn: ModelTurn) => unknown) => {
      cli.model = async (turn) => {
        cli.model = answering;
        await first(turn);
        await turn.fail(wording);
      };
    };
    const dropped = "Error: ConnectError: [unavailable] read ECONNRESET";

    failOnce(dropped, (turn) => turn.say("Half"));
    expect((await pi.prompt("ASK-1", { runs: 2 })).last).toMatchObject({ content: [{ text: "REPLY-1" }] });

    // After a tool has run, cursorx goes on by itself. Only if that keeps failing does Pi hear of it.
    cli.model = async (turn) => {
      cli.model = (later) => later.fail(dropped);
      await turn.write("once.txt", "x");
      await turn.fail(dropped);
    };
    expect((await pi.prompt("ASK-2")).last.stopReason).toBe("error");
    cli.model = answering;
    expect((await pi.prompt("ASK-3")).text).toBe("REPLY-3");
    expect(pi.events.filter(({ type }) => type === "auto_retry_start")).toHaveLength(1);

    failOnce("Error: ConnectError: [invalid_argument] The prompt is too long", () => {});
    expect((await pi.prompt("ASK-4", { runs: 2 })).last.stopReason).toBe("stop");
    expect(known(cli.turns.at(-1)!)[0]).toBe("SUMMARY-1");
  });
});

test("a second turn depends on the first, and sends only its own message, even after 2 MB", async () => {
  await using cli = standIn();
  await installInPi(cli);
  await using pi = new PiHost(PI, cli);
  await pi.command("set_auto_compaction", { enabled: false });
  const long = `${"All work and no play. ".repeat(100_000)}\nMy name is Ada`;
  expect((await pi.prompt(long)).text).toBe("You said: My name is Ada");
  expect((await pi.prompt("Who am I?")).text).toBe("You said: Who am I?\nEarlier you said: My name is Ada");

  const [first, second] = cli.turns;
  expect(first!.prompt.includes(long)).toBe(true);
  expect(second).toMatchObject({ prompt: "Who am I?", sessionId: first!.sessionId, pid: first!.pid });
});

test("Esc stops a turn that Cursor will not give up, or a running command, and the next turn works", async () => {
  await using cli = standIn({ quirks: { ignoresCancel: true } });
  await installInPi(withCursorTools(cli));
  await using pi = new PiHost(PI, cli, { env: { CURSORX_APPROVE: "all" } });
  for (const [begun, model] of [
    ["message_update", (turn: ModelTurn) => turn.say("Half").then(() => turn.stall())],
    ["tool_execution_start", (turn: ModelTurn) => turn.shell("sleep 600")],
  ] as const) {
    const from = pi.events.length;
    cli.model = model;
    const run = pi.prompt("ASK-1");
    await pi.waitFor(({ type }) => type === begun, from);
    await pi.command("abort");
    await run;
    cli.model = answering;
    expect((await pi.prompt("ASK-2")).text).toBe("REPLY-2");
  }
  expect(cli.turns.at(-1)!.prompt).toContain("sleep 600");
  expect(cli.turns.slice(0, -1).filter(({ signal }) => signal.aborted)).toHaveLength(2);
});

test("steering ends Cursor's turn at a card, and the model learns what had already run", async () => {
  await using cli = standIn();
  await installInPi(withCursorTools(cli));
  await using pi = new PiHost(PI, cli);
  cli.model = async (turn) => {
    cli.model = answering;
    await turn.say("REPLY-1");
    await pi.command("steer", { message: "ASK-2" });
    await turn.write("once.txt", "CONTENT");
    await turn.stall();
  };
  expect((await pi.prompt("ASK-1")).text).toBe("REPLY-1REPLY-2");
  expect(known(cli.turns[1]!)).toEqual(["ASK-1", "REPLY-1", "ASK-2", "REPLY-2"]);
  expect(cli.turns[1]!.prompt).toContain("once.txt");
  expect(cli.turns[1]!.prompt).not.toContain("CONTENT");
});

test("a shim that dies fails the turn, starts again for the next, and does not outlive a killed Pi", async () => {
  await using cli = standIn();
  await installInPi(cli);
  await using pi = new PiHost(PI, cli);
  await pi.prompt("My name is Ada");
  const run = pi.prompt("!stall");
  await until(() => cli.turns.length === 2);
  process.kill(pi.shimPid()!, "SIGKILL");
  expect((await run).last.errorMessage).toContain("cursorx ended");
  expect((await pi.prompt("Who am I?")).text).toContain("Earlier you said: My name is Ada");

  await pi.command("prompt", { message: "!stall" });
  await until(() => cli.turns.length === 4);
  const shim = pi.shimPid()!;
  pi.child.process.kill("SIGKILL");
  await until(() => cli.living().length === 0 && !runs(shim));
});

test("`pi -p` prints the answer, exits and leaves nothing running; a crash that recurs is a failure", async () => {
  await using cli = standIn();
  await installInPi(withCursorTools(cli));
  expect(await runPi(PI, cli, { args: ["-p", "Hello"] })).toMatchObject({
    stdout: "You said: Hello\n",
    exitCode: 0,
  });
  await until(() => cli.living().length === 0);

  cli.model = async (turn) => {
    cli.model = (later) => later.crash();
    await turn.write("a.txt", "x");
    await turn.crash();
  };
  const crashed = await runPi(PI, cli, { args: ["-p", "Go"] });
  expect(crashed).toMatchObject({ stdout: "", exitCode: 1 });
  expect(crashed.stderr).toContain("Cursor");
});

test("Pi 1 compacts between two of its own tools without sending the history again", async () => {
  await using cli = standIn({
    async model(turn) {
      if (turn.prompt.includes("summarization")) return answering(turn);
      if (turn.prompt.includes("SUMMARY-1")) return turn.say("Done");
      await turn.mcp("bash", { command: "echo ran >> log" });
    },
  });
  await installInPi(cli);
  await using pi = new PiHost(PI, cli);

  expect((await pi.prompt("word ".repeat(140_000))).text).toBe("Done");
  const [first, summary] = cli.turns;
  expect([cli.turns.length, summary.sessionId]).toEqual([3, first.sessionId]);
  expect(summary.prompt).not.toContain("word word");
  expect(await Bun.file(join(cli.workspace, "log")).text()).toBe("ran\n");
});

test("Pi 1 compacting between two cards does not disturb Cursor's turn", async () => {
  await using cli = standIn({
    async model(turn) {
      if (turn.prompt.includes("summarization")) return answering(turn);
      await turn.write("a.txt", "x");
      await turn.shell("echo ran >> log");
      await turn.say("Done");
    },
  });
  await installInPi(withCursorTools(cli));
  await using pi = new PiHost(PI, cli, { env: { CURSORX_APPROVE: "all" } });
  const { events, text, calls } = await pi.prompt("word ".repeat(140_000));
  const order = events.map(({ type }) => type).filter((type) => /^(tool_execution|compaction)_start/.test(type));
  expect(order.slice(0, 3)).toEqual(["tool_execution_start", "compaction_start", "tool_execution_start"]);
  expect([text, calls.length]).toEqual(["Done", 2]);
  expect(await Bun.file(join(cli.workspace, "log")).text()).toBe("ran\n");
});

test.skipIf(!Bun.which("node"))("under Node, `pi -p` shows a card, answers and exits", async () => {
  await using cli = standIn();
  await installInPi(withCursorTools(cli));
  const printed = await runPi("pi-0.73", cli, { node: true, args: ["-p", "Go\n!write a.txt x\n!say Done"] });
  expect(printed).toMatchObject({ stdout: expect.stringMatching(/^write gave.*Done\n$/s), stderr: "", exitCode: 0 });
  await until(() => cli.living().length === 0);
});

test("pi-0.53 holds a conversation with text, a card and a tool of its own, and `-p` exits", async () => {
  await using cli = standIn();
  await installInPi(withCursorTools(cli));
  {
    await using pi = new PiHost("pi-0.53", cli);
    await pi.prompt("My name is Ada");
    expect((await pi.prompt("Who am I?")).text).toContain("Earlier you said: My name is Ada");
    expect((await pi.prompt("!write a.txt one")).calls).toMatchObject([
      { arguments: { tool: "Write" }, result: expect.stringMatching(/^@@.*\n\+one$/), isError: false },
    ]);
  }
  const args = ["-p", `Go\n!mcp read {"path":"a.txt"}`];
  const printed = await runPi("pi-0.53", cli, { args, env: { CURSORX_TOOLS: "host" } });
  expect(printed).toMatchObject({ stdout: "mcp gave: one\n\n", exitCode: 0 });
  await until(() => cli.living().length === 0);
});

/** A zombie that nothing has reaped does not count. */
function runs(pid: number): boolean {
  return /^[^Z]/.test(
    Bun.spawnSync(["ps", "-o", "stat=", "-p", String(pid)])
      .stdout.toString()
      .trim(),
  );
}
