/** `logs`, `usage`, `ps`, `stop` and the budgets, through the compiled binary. */
import { describe, expect, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { controlFolder, listings } from "../../src/control/channel.ts";
import { offerControl } from "../../src/control/requests.ts";
import { settingsFile } from "../../src/core/settings.ts";
import { journalPath } from "../../src/engine/journal-file.ts";
import { Journal } from "../../src/engine/journal.ts";
import { binary, cursorx } from "../support/binary.ts";
import { proxyProcess } from "../support/proxy-process.ts";
import { sandbox } from "../support/sandbox.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

const run = (box, ...args) => cursorx(args, { env: box.env, cwd: box.workspace });
const json = async (box, ...args) => JSON.parse((await run(box, ...args, "--json")).stdout);
const rows = async (box) => (await run(box, "logs", "--json")).stdout.split("\n").filter(Boolean).map(JSON.parse);
const stalls = (turn) => (turn.prompt.includes("Go") ? turn.say("Done") : turn.stall());

/** The user's and the assistant's messages, by turns. */
async function chat({ baseURL, token }, ...texts) {
  const messages = texts.map((content, at) => ({ role: at % 2 ? "assistant" : "user", content }));
  const response = await fetch(`${baseURL}/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify({ model: "composer-2.5-fast", messages }),
  });
  const { error, choices } = await response.json();
  return error?.code ?? choices[0].message.content;
}

test("logs and usage tell how each session was found, and hold no word of it", async () => {
  await using cli = standIn({ model: (turn) => turn.say("egret") });
  await using proxy = await proxyProcess({ ...cli.env, CURSOR_API_KEY: "key_stork" }, cli.workspace);
  await chat(proxy, "heron 1");
  await chat(proxy, "heron 1", "egret", "heron 2");
  await chat(proxy, "heron 1", "egret", "heron 3");

  const shared = {
    host: "proxy",
    cwd: cli.workspace,
    model: "composer-2.5-fast",
    purpose: "user",
    outcome: "completed",
  };
  expect(await rows(cli)).toMatchObject([
    { ...shared, session: "new" },
    { ...shared, session: "warm" },
    { ...shared, session: "rebuilt", why: "edited" },
  ]);
  expect(await json(cli, "usage")).toMatchObject([{ host: "proxy", prompts: 3, warm: 1 }]);
  expect((await run(cli, "usage")).stdout).toContain("3 prompts, of which 33% found a warm session.");
  expect(readFileSync(journalPath(cli.env), "latin1")).not.toMatch(/heron|egret|stork/);
});

test("a run that ends in invalid_output is a failure in logs and usage", async () => {
  await using cli = standIn({ model: (turn) => turn.say("No JSON") });
  writeFileSync(join(cli.workspace, "schema.json"), '{"type":"object","required":["ok"]}');
  await run(cli, "repl", "-p", "--schema", "schema.json", "Go");

  expect((await rows(cli)).at(-1)).toMatchObject({ purpose: "correction", outcome: "failed", error: "invalid_output" });
  expect(await json(cli, "usage")).toMatchObject([{ failures: 1 }]);
});

test("stop ends a turn that hangs, and the proxy serves the next request", async () => {
  await using cli = standIn({ model: stalls });
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  const hanging = chat(proxy, "Hang");
  const { pid } = await until(() => cli.turns[0]);
  const entry = (await json(cli, "ps")).find(({ state }) => state === "answering");
  expect(entry).toMatchObject({ host: "proxy", cwd: cli.workspace, pid, cursorxPid: proxy.child.pid });

  expect(await json(cli, "stop", entry.id)).toEqual([entry.id]);
  expect(cli.living()).not.toContain(pid);
  expect([await hanging, await chat(proxy, "Go")]).toEqual(["stopped", "Done"]);
  expect((await rows(cli)).map(({ error }) => error)).toEqual(["stopped", undefined]);
});

test("ps finds a proxy from its next request after the state folder was deleted", async () => {
  await using cli = standIn({ model: stalls });
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  await chat(proxy, "Go");
  rmSync(dirname(controlFolder(cli.env)), { recursive: true });

  await chat(proxy, "Go", "Done", "Go on");
  await until(async () => (await json(cli, "ps")).some(({ cursorxPid }) => cursorxPid === proxy.child.pid));
});

test("stop takes an id as ps shows it, or the start of one that nobody chose", async () => {
  using box = sandbox();
  const ids = ["job-10", "1a2384a6", "1a23ffff", "ses_0123456789abcdefghijklmnop", "two\n\x1b[1mlines"];
  const target = { running: () => ids.map((id) => ({ id })), stop: async (id) => ids.filter((one) => one === id) };
  using _channel = await offerControl(target, box.env);

  expect(await json(box, "stop", "1a238", "ses_0123456789abcdefg…", "two lines")).toEqual([ids[1], ids[3], ids[4]]);
  expect(await run(box, "stop", "1a23")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("1a23ffff") });
  expect(await run(box, "stop", "--json", "job-1", "ses", "")).toMatchObject({ exitCode: 2, stdout: "[]\n" });
});

test("a command that waits for another's turn in its session is listed, and stopped with it", async () => {
  await using cli = standIn({ model: stalls });
  const first = run(cli, "repl", "-p", "-s", "a", "Hang");
  await until(() => cli.turns[0]);
  const second = run(cli, "repl", "-p", "-s", "a", "Go");
  await until(async () => (await json(cli, "ps")).some(({ state }) => state === "waiting"));
  await run(cli, "stop", "a");
  expect([(await first).exitCode, (await second).exitCode, cli.turns.length]).toEqual([1, 1, 1]);
});

test("a prompt counts though its cursorx is killed, and ps shows nothing stale", async () => {
  await using cli = standIn({ model: stalls });
  const command = Bun.spawn([await binary(), "repl", "-p", "Hang"], { env: cli.env, cwd: cli.workspace });
  await until(async () => cli.turns[0] && (await listings(cli.env)).length);
  command.kill("SIGKILL");
  await command.exited;

  expect([await json(cli, "ps"), readdirSync(controlFolder(cli.env))]).toEqual([[], []]);
  expect(await rows(cli)).toMatchObject([{ host: "repl", outcome: "interrupted" }]);
  expect((await run(cli, "repl", "-p", "--max-prompts-per-hour", "1", "Go")).exitCode).toBe(6);
  expect(cli.processes).toHaveLength(1);
});

describe("the hourly budget", () => {
  test("of 3 lets six commands at once send exactly three, and a replay spends nothing", async () => {
    await using cli = standIn({ model: stalls });
    const six = Array.from({ length: 6 }, () => run(cli, "repl", "-p", "--max-prompts-per-hour", "3", "Go"));
    const outcomes = await Promise.all(six);
    expect(outcomes.map(({ exitCode }) => exitCode).sort()).toEqual([0, 0, 0, 6, 6, 6]);
    expect(outcomes.find(({ exitCode }) => exitCode).stderr).toContain("maxPromptsPerHour");
    expect([cli.turns.length, readdirSync(controlFolder(cli.env))]).toEqual([3, []]);

    const recording = join(import.meta.dir, "../../examples/hello.jsonl");
    expect((await run(cli, "repl", "-p", "--max-prompts-per-hour", "3", "--replay", recording, "Go")).exitCode).toBe(0);
    expect(await rows(cli)).toHaveLength(6);
  });

  test("can be raised under a running proxy, and the conversation goes on", async () => {
    await using cli = standIn({ model: stalls });
    mkdirSync(dirname(settingsFile(cli.env)), { recursive: true });
    writeFileSync(settingsFile(cli.env), '{"maxPromptsPerHour":1}');
    await using proxy = await proxyProcess(cli.env, cli.workspace);
    expect([await chat(proxy, "Go"), await chat(proxy, "Go", "Done", "Go on")]).toEqual(["Done", "budget"]);

    writeFileSync(settingsFile(cli.env), '{"maxPromptsPerHour":2}');
    expect(await chat(proxy, "Go", "Done", "Go on")).toBe("Done");
    expect((await rows(cli)).at(-1).session).toBe("warm");
  });
});

test("logs aligns its columns, keeps outside text from the terminal, and follows", async () => {
  using box = sandbox();
  const journal = new Journal(box.env, 0);
  const send = (conversation, sentBytes) =>
    journal
      .prompt({
        host: "pi",
        cwd: "/",
        conversation,
        model: "m\x1b[2J\x9b1m",
        effort: "high",
        purpose: "user",
        session: "new",
        why: "first",
        sentBytes,
      })
      .end({ outcome: "completed", toolCalls: 1, firstTokenMs: 40, ms: 2500 });
  send("会話\nid", 12_345);
  send("b", 7);
  expect((await run(box, "logs")).stdout.replace(/^.{16}/gm, "")).toBe(
    [
      "HOST  CONVERSATION  MODEL   PURPOSE  SESSION         SENT  CALLS  FIRST  TOTAL  OUTCOME",
      "pi    会話 id       m:high  user     new (first)  12.3 KB      1  40 ms  2.5 s  completed",
      "pi    b             m:high  user     new (first)      7 B      1  40 ms  2.5 s  completed\n",
    ].join("\n"),
  );

  await using follower = Bun.spawn([await binary(), "logs", "-f", "-n", "1", "--json"], { env: box.env });
  const reader = follower.stdout.getReader();
  const next = async () => Buffer.from((await reader.read()).value).toString();
  expect(await next()).toMatch(/^\{[ -~]*"conversation":"b"[ -~]*\}\n$/);
  send("c", 1);
  expect(JSON.parse(await next()).conversation).toBe("c");
});

test.each([
  [["stop", "--all"], 0, "Nothing is running"],
  [["stop"], 2, "Give an id, or --all"],
  [["stop", "x"], 2, 'Nothing runs under the id "x"'],
  [["logs", "-n", "1.5"], 2, "--lines must be a whole number"],
  [["usage", "--days", "0"], 2, "--days must be a whole number from 1"],
  [["usage", "--days", "99999999999999999999"], 0, "No prompt was sent"],
])("with nothing there, %j exits with %d", async (args, exitCode, message) => {
  using box = sandbox();
  expect(await run(box, ...args)).toEqual({ stdout: "", stderr: expect.stringContaining(message), exitCode });
});
