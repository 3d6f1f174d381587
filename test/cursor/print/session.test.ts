import { expect, test } from "bun:test";
import { existsSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { createCursor } from "../../../src/cursor/cursor.ts";
import { withReplay } from "../../../src/replay/replay.ts";
import { driven, finalCalls, say } from "../../support/driven.ts";
import { rig } from "../../support/rig.ts";
import { until } from "../../support/waiting.ts";

const backend = "print";
const KEY = "key_0123456789abcdef";
const lastRun = (run) => run.cli.processes.at(-1);

test("the prompt goes on stdin, whatever its size and content, and only a later turn resumes", async () => {
  await using run = driven({ backend, model: (turn) => turn.say("Fine") });
  const session = await run.open();
  expect(run.cli.processes).toEqual([]);
  const prompt = `--force $(x) "é" ${"long ".repeat(400_000)}`;
  await say(session, prompt);
  expect(run.cli.turns[0].prompt === prompt).toBe(true);
  expect(lastRun(run).argv.join(" ")).toBe(
    `--print --output-format stream-json --stream-partial-output --model auto --workspace ${run.cli.workspace} --trust --single-turn --disable-project-configs`,
  );
  await say(session);
  expect(lastRun(run).argv.slice(-2)).toEqual(["--resume", run.cli.turns[0].sessionId]);
});

test("an empty prompt starts nothing", async () => {
  await using run = driven({ backend });
  expect([(await say(await run.open(), " \n")).end, run.cli.processes]).toMatchObject([
    { error: { code: "usage" } },
    [],
  ]);
});

test("what Cursor counted comes just before the end", async () => {
  await using run = driven({ backend, model: (turn) => turn.say("12345678") });
  const { events } = await say(await run.open());
  expect(events.slice(-2)).toMatchObject([
    { usage: { spend: { outputTokens: 2, cacheReadTokens: 16_700 } } },
    { type: "done" },
  ]);
});

test("the host is given Cursor's own count as the context size of a turn without tools", async () => {
  await using proxy = await rig({ settings: { backend }, model: (turn) => turn.say("Hi") });
  const { promptTokens } = await proxy.chat().ask("Go");
  expect(promptTokens).toBe(16_700 + Math.ceil(JSON.stringify(proxy.cli.turns[0].context).length / 4));
});

test("the result ends the turn, and a process that lingers is reaped before the next", async () => {
  await using run = driven({ backend, quirks: { afterResult: "lingers" }, limits: { stopMs: 1000 } });
  const session = await run.open();
  expect([(await say(session)).end.type, run.cli.living().length]).toEqual(["done", 1]);
  run.cli.model = (turn) => turn.say(`Running: ${run.cli.living().length}`);
  expect((await say(session)).text).toBe("Running: 1");
  await until(() => run.cli.living().length === 0);
});

test("a cancelled turn ends only once its process has, even one that ignores SIGTERM", async () => {
  await using run = driven({ backend, quirks: { ignoresSigterm: true }, limits: { stopMs: 100 } });
  run.cli.model = (turn) => turn.say("Working").then(() => turn.stall());
  const [session, abort] = [await run.open(), new AbortController()];
  const { end } = await say(session, "Go", () => abort.abort(), abort.signal);
  expect([end, run.cli.living(), session.alive]).toEqual([{ type: "done", stopReason: "cancelled" }, [], true]);

  run.cli.model = (turn) => turn.say("Afresh");
  expect([(await say(session)).text, lastRun(run).argv.includes("--resume")]).toEqual(["Afresh", false]);
});

test("a chat that has vanished is never resumed as an empty one", async () => {
  await using run = driven({ backend, quirks: { losesSessions: true } });
  const session = await run.open();
  await say(session);
  expect([(await say(session)).end, session.alive]).toMatchObject([{ error: { code: "session_lost" } }, false]);
  await session.close();
  await expect(run.open({ resume: session.ref })).rejects.toMatchObject({ code: "session_lost" });
  expect(run.cli.processes).toHaveLength(1);
});

test("a chat is not resumed in another workspace, where Cursor would not find it", async () => {
  await using run = driven({ backend });
  const session = await run.open();
  await say(session);
  await session.close();
  await expect(run.open({ resume: session.ref, cwd: run.cli.home })).rejects.toMatchObject({ code: "session_lost" });
});

test("the CLI is not started without its rules", async () => {
  await using run = driven({ backend });
  const session = await run.open();
  rmSync(join(run.cli.home, ".local"), { recursive: true });
  expect([(await say(session)).end, run.cli.processes]).toMatchObject([{ error: { code: "session_lost" } }, []]);
});

test("todos are whole lists across turns, a plan is shown, and a question is shown as not asked", async () => {
  await using run = driven({ backend, model: (turn) => turn.todos([{ id: "a", content: "A", status: "pending" }]) });
  const session = await run.open();
  await say(session);
  run.cli.model = async (turn) => {
    await turn.todos([{ id: "b", content: "B", status: "in_progress" }], true);
    await turn.say("Planning.");
    await turn.plan({ name: "Plan", plan: "# Steps" });
    await turn.ask([{ id: "q", prompt: "Which?", options: [] }]);
  };
  const turn = await say(session);
  expect(turn.all("todos")).toMatchObject([{ todos: [{ content: "A" }, { content: "B", status: "in_progress" }] }]);
  expect([turn.text, turn.all("plan")]).toEqual([
    "Planning.",
    [{ type: "plan", plan: { name: "Plan", overview: "", text: "# Steps", todos: [] } }],
  ]);
  expect(finalCalls(turn).at(-1)).toMatchObject({ title: "Ask: Which?", status: "rejected" });
});

test("the models are listed once for an account, and a form in brackets goes untouched", async () => {
  await using run = driven({ backend, model: (turn) => turn.say(turn.model.id) });
  await run.open({ model: { id: "gpt-5.5" } });
  const session = await run.open({ model: { id: "claude-sonnet-4-6" } });
  expect((await say(session)).text).toBe("claude-4.6-sonnet-medium-thinking");
  await expect(session.setModel({ id: "gpt-5.5@1m" })).rejects.toThrow("no context size 1m");
  await session.setModel({ id: "composer-2.5[fast=true]" });
  expect([(await say(session)).text, session.model.fast]).toEqual(["composer-2.5[fast=true]", true]);
  expect(run.cli.processes.filter(({ argv }) => argv[0] === "models")).toHaveLength(1);
});

test("a run that introduces another model is stopped", async () => {
  await using run = driven({ backend, quirks: { ignoresModelChoice: true } });
  const { events } = await say(await run.open({ model: { id: "gpt-5.5" } }));
  expect([events, run.cli.living()]).toMatchObject([[{ error: { code: "model_unavailable" } }], []]);
});

test("a wrapper may run a CLI that is not on this machine", async () => {
  await using run = driven({ backend, env: { CURSOR_AGENT_PATH: "" }, model: (turn) => turn.say(turn.model.id) });
  const hooks = { wrapCommand: (argv) => argv.with(0, run.cli.path) };
  expect((await say(await run.open({ hooks, model: { id: "gpt-5.5-low" } }))).text).toBe("gpt-5.5-low");
});

test("a start that hangs times out with a message", async () => {
  await using run = driven({ backend, quirks: { hangsOn: "start" }, limits: { startMs: 50 } });
  const { end } = await say(await run.open());
  expect([end, run.cli.living()]).toMatchObject([
    { error: { code: "timeout", message: "Cursor did not start in 50 ms." } },
    [],
  ]);
});

test("no secret reaches argv or a recording, the plugin is private and short-lived, and the recording replays", async () => {
  await using run = driven({ backend });
  const record = join(run.cli.root, "wire.jsonl");
  const mcpServers = [{ name: "own", command: "false", env: { TOKEN: "server-secret" } }];
  const wanted = { cwd: run.cli.workspace, model: { id: "gpt-5.5" }, policy: { fenced: [] }, mcpServers };
  const twoTurns = async (options) => {
    const session = await createCursor(options).open({
      ...wanted,
      credentials: { apiKey: KEY },
    });
    const texts = [(await say(session, `One ${KEY}`)).text, (await say(session, "Two")).text];
    await session.close();
    return texts;
  };
  const plugin = () => join(lastRun(run).argv[lastRun(run).argv.indexOf("--plugin-dir") + 1], "mcp.json");
  run.cli.model = (turn) => turn.say(`${turn.apiKey} server-secret ${(statSync(plugin()).mode & 0o777).toString(8)}`);

  expect(await twoTurns({ ...run.options, record })).toEqual(Array(2).fill("[redacted] server-secret 600"));
  expect(existsSync(plugin())).toBe(false);
  expect(readFileSync(record, "utf8") + run.cli.processes.flatMap(({ argv }) => argv).join()).not.toMatch(
    /key_|server-secret/,
  );
  expect(await twoTurns(withReplay(record, run.options))).toEqual(Array(2).fill("[redacted] [redacted] 600"));
});
