import { expect, test } from "bun:test";
import { driven, say } from "../../support/driven.ts";
import { until } from "../../support/waiting.ts";

const DROP = "Error: RetriableError: [canceled] http/2 stream closed";
const KEY = "key_0123456789";

test.each([
  [DROP, "network"],
  ["Upgrade your plan to continue", "quota"],
])("%j ends as %s, with no other event", async (wording, code) => {
  await using run = driven({ model: (turn) => turn.fail(wording.slice(0, 9), wording.slice(9)) });
  const session = await run.open();
  expect((await say(session)).events).toMatchObject([{ type: "error", error: { code } }]);
  expect([run.cli.turns.length, session.alive]).toEqual([1, true]);
});

test.each([
  ["text", (turn) => turn.say("Half"), { text: "Half", end: { error: { code: "network", retryable: true } } }],
  ["a tool", (turn) => turn.shell("true"), { text: "", end: { error: { code: "network", retryable: false } } }],
])("a drop after %s is not retried", async (_, act, outcome) => {
  await using run = driven({ model: (turn) => act(turn).then(() => turn.fail(DROP)) });
  expect(await say(await run.open())).toMatchObject(outcome);
  expect(run.cli.turns).toHaveLength(1);
});

test("failure wording with a tool call after it was only a quotation", async () => {
  await using run = driven({
    model: (turn) => turn.say("It said:", "\n\nUpgrade your plan to continue").then(() => turn.shell("true")),
  });
  const turn = await say(await run.open());
  expect(turn).toMatchObject({ text: "It said:\n\nUpgrade your plan to continue", end: { type: "done" } });
});

test("a crash gives the exit code and last words, and the session is dead", async () => {
  await using run = driven({ model: (turn) => turn.crash(5, `\x1b[31mpanic with ${KEY}`) });
  const session = await run.open({ credentials: { apiKey: KEY } });
  const message = "The Cursor CLI ended unexpectedly with exit code 5: panic with [redacted].";
  expect((await say(session)).events).toMatchObject([{ error: { code: "crashed", message } }]);
  expect(session.alive).toBe(false);
  expect((await say(session)).events).toMatchObject([{ error: { code: "crashed" } }]);
});

test("a key in a failure's wording is hidden", async () => {
  await using run = driven({
    model: (turn) => turn.fail(`Error: [unauthenticated] ${KEY}`),
    env: { CURSOR_API_KEY: KEY },
  });
  const { error } = (await say(await run.open())).end;
  expect([error.code, error.message]).toEqual(["signed_out", "Cursor: [unauthenticated] [redacted]."]);
});

test("a process that dies while idle is noticed", async () => {
  await using run = driven();
  const session = await run.open();
  await run.cli.kill();
  expect(await until(() => !session.alive)).toBe(true);
});

test("output that ends while the process lives is a crash, and the process is ended", async () => {
  await using run = driven({ limits: { stopMs: 20, retries: 0 } });
  await expect(run.open({ hooks: { wrapCommand: () => "exec sleep 60 >&-" } })).rejects.toMatchObject({
    code: "crashed",
  });
});

test("a start that fails at random is tried again", async () => {
  await using run = driven({ quirks: { failsSessionStarts: 1 } });
  expect((await say(await run.open())).end).toMatchObject({ stopReason: "end_turn" });
  expect([run.cli.living().length, run.profiles().length]).toEqual([1, 1]);
});

const broken = () => Promise.reject(new Error("No luck"));

test.each([
  ["signed_out", "cursorx login", { signedOut: true }, {}],
  ["signed_out", "API key is invalid", { invalidKeys: [KEY] }, { credentials: { apiKey: KEY } }],
  ["network", "HTTPS_PROXY", { offline: true }, {}],
  ["model_unavailable", "Did you mean gpt-5.5", {}, { model: { id: "gtp-5.5" } }],
  ["usage", "/nowhere", {}, { cwd: "/nowhere" }],
  ["hook_failed", "beforeProcessStart hook failed: No luck", {}, { hooks: { beforeProcessStart: broken } }],
  ["hook_failed", "wrapCommand hook failed: it returned no command", {}, { hooks: { wrapCommand: () => [] } }],
  ["session_lost", "profile has been removed", {}, { resume: { backend: "acp", profile: "gone", id: "x" } }],
])("opening fails with %s (%s), and leaves nothing behind", async (code, words, quirks, options) => {
  await using run = driven({ quirks });
  const error = await run.open(options).catch((thrown) => thrown);
  expect([error.code, error.describe()]).toEqual([code, expect.stringContaining(words)]);
  expect([run.cli.living(), run.profiles()]).toEqual([[], []]);
});

test("a session that Cursor has lost says so", async () => {
  await using run = driven();
  const session = await run.open();
  await say(session);
  await session.close();
  run.cli.quirks = { losesSessions: true };
  await expect(run.open({ resume: session.ref })).rejects.toMatchObject({ code: "session_lost" });
});
