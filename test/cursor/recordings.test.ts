import { afterAll, describe, expect, test } from "bun:test";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createCursor } from "../../src/cursor/cursor.ts";
import { profilesFolder } from "../../src/cursor/profile-folders.ts";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { withReplay } from "../../src/replay/replay.ts";
import { finalCalls, say } from "../support/driven.ts";
import { asRecording, oneWay, rowsOf, twoWay } from "../support/published-recordings.ts";
import { sandbox } from "../support/sandbox.ts";
import { RECORDINGS } from "../support/shared-material.ts";

const TURN = ["initialize", "session/new", "session/prompt"];
const RHO_MODEL = { id: "composer-2.5-fast" };
const used = new Set<string>();

function text(pattern) {
  const [file] = new Bun.Glob(pattern).scanSync(join(RECORDINGS!, "acp"));
  used.add(file!);
  return readFileSync(join(RECORDINGS!, "acp", file!), "utf8");
}

const agentSide = (pattern, methods = TURN) => oneWay(rowsOf(text(pattern)), methods);

/** The driver on a recording. What it sends is recorded in turn, for `sent`. */
function replaying(steps, kind?) {
  const box = sandbox();
  const [replay, record] = [join(box.root, "in.jsonl"), join(box.root, "out.jsonl")];
  writeFileSync(replay, asRecording(steps, kind));
  const cursor = createCursor(withReplay(replay, { env: box.env, record, limits: { retries: 0 } }));
  const defaults = { cwd: box.workspace, model: { id: "auto" }, policy: { fenced: [], approve: "ask" } } as const;
  const sent = () => rowsOf(readFileSync(record, "utf8")).flatMap((row) => row.sent ?? []);
  const sessions = [];
  return {
    cursor,
    env: box.env,
    open: async (options = {}) => (sessions[sessions.length] = await cursor.open({ ...defaults, ...options })),
    sent,
    answers: () => sent().flatMap((message) => message.result ?? []),
    [Symbol.asyncDispose]: () => Promise.all(sessions.map((session) => session.close())).then(box[Symbol.dispose]),
  };
}

if (!RECORDINGS) console.warn("Skipping the recordings of the real CLI: CURSORX_RECORDINGS is not set.");

describe.skipIf(!RECORDINGS)("recordings of the real `agent acp`", () => {
  afterAll(() => expect(used.size).toBeGreaterThan(0));

  test("thinking, text, a read, a grep, a command and two parallel edits", async () => {
    await using run = replaying(twoWay(text("*/cursor_agent_tools.jsonl")));
    const turn = await say(await run.open({ model: RHO_MODEL }));

    expect(turn.events[0]).toMatchObject({ type: "start", model: { family: "composer-2.5", fast: true } });
    expect(turn.text).toBe("I'll run your six steps in order, starting with reading `hello.txt`.\n\nDONE");
    expect(turn.thinking).toContain("hello.txt");
    const calls = finalCalls(turn);
    expect(calls).toMatchObject([
      { kind: "read", status: "completed", arguments: { path: "/workspace/hello.txt" }, output: "hello from spike\n" },
      { kind: "grep", status: "completed", arguments: { pattern: "spike" }, output: "1 match" },
      { kind: "shell", status: "completed", arguments: { command: "ls -la" }, exitCode: 0 },
      { kind: "edit", status: "completed" },
      { kind: "edit", status: "completed", diff: { oldText: "hello from spike\n", newText: "hello from SPIKE\n" } },
    ]);
    expect(calls[3]!.diff).toEqual({ path: "/workspace/out.txt", newText: "hi" });
    expect(turn.end).toEqual({ type: "done", stopReason: "end_turn" });
  });

  test.each(["read", "shell", "write"])("the same turn trips a fence on %s", async (capability) => {
    await using run = replaying(twoWay(text("*/cursor_agent_tools.jsonl")));
    const turn = await say(await run.open({ model: RHO_MODEL, policy: { fenced: [capability] } }));
    expect(turn.end).toMatchObject({ error: { code: "fence_breached", message: expect.stringContaining(capability) } });
    expect(turn.text).not.toContain("DONE");
  });

  test("a preset that exists only as Fast is refused unless Fast was asked for", async () => {
    await using run = replaying(twoWay(text("*/cursor_agent_tools.jsonl")));
    await expect(run.open({ model: { id: "composer-2.5" } })).rejects.toThrow("only as Fast");
  });

  test("a refused command ends rejected, while the edit beside it never asks", async () => {
    await using run = replaying(twoWay(text("*/cursor_permission_reject.jsonl")));
    const turn = await say(
      await run.open({ model: RHO_MODEL }),
      "Go",
      (it) => it.type === "permission" && it.answer(false),
    );

    expect(turn.all("permission")).toMatchObject([{ request: { kind: "shell", detail: "Shell allowlist is empty" } }]);
    expect(run.answers()).toEqual([{ outcome: { outcome: "selected", optionId: "reject-once" } }]);
    expect(finalCalls(turn).map(({ status }) => status)).toEqual(["completed", "rejected", "completed"]);
    expect(turn.text).toStartWith("I'll run all three steps now.\n\n**Step results**\n\n1.");
  });

  test("a cancelled turn", async () => {
    await using run = replaying(twoWay(text("*/cursor_cancel.jsonl")));
    const session = await run.open({ model: RHO_MODEL });
    const turn = await say(session);
    expect(turn.thinking).not.toBe("");
    expect(turn.end).toEqual({ type: "done", stopReason: "cancelled" });
    expect(session.alive).toBe(true);
  });

  test.each([
    ["orbit", "allow-once"],
    ["another", "reject-once"],
  ])("an MCP call inside a full fence that trusts %s gets %s", async (trustedServer, optionId) => {
    await using run = replaying(agentSide("*/p5c/**/stdout.jsonl"));
    const turn = await say(await run.open({ policy: { fenced: CAPABILITIES, trustedServer } }));

    const mcp = { server: "orbit", tool: "task_get" };
    expect(turn.all("tool").map(({ call }) => [call.kind, call.mcp, call.status])).toEqual([
      ["mcp", undefined, "running"],
      ["mcp", mcp, "running"],
      ...(trustedServer === "orbit" ? [] : [["mcp", mcp, "rejected"]]),
      ["mcp", mcp, "completed"],
    ]);
    expect(finalCalls(turn)[0]!.id).toMatch(/^\w+$/);
    expect(run.answers()).toEqual([{ outcome: { outcome: "selected", optionId } }]);
    // The recording goes on to a success, which a stranger's server must not have.
    expect(turn.end).toMatchObject(
      trustedServer === "orbit" ? { type: "done" } : { error: { code: "fence_breached" } },
    );
    expect(turn.text).toStartWith("I'll look up the Orbit `task_get` tool and call it with no arguments.");
  });

  test("todos, and a subagent whose own words stay out of the answer", async () => {
    await using run = replaying(agentSide("*/subagent-and-todos/**/stdout.jsonl"));
    const turn = await say(await run.open());

    expect(turn.all("todos").map(({ todos }) => todos.map(({ status }) => status))).toEqual([
      ["in_progress", "pending"],
      ["completed", "completed"],
    ]);
    expect(turn.all("subagent").map(({ subagent }) => `${subagent.name} ${subagent.status}`)).toEqual([
      "generalPurpose running",
      "generalPurpose completed",
    ]);
    expect(finalCalls(turn).map(({ kind, status, subagent }) => [kind, status, subagent])).toEqual([
      ["todo", "completed", undefined],
      ["task", "completed", undefined],
      ["read", "completed", "<UUID_6>"],
      ["todo", "completed", undefined],
    ]);
    expect(turn.text.split("\n\n")).toEqual([
      "I'll create the todo list and start one subagent to read the first line of README.md.",
      "Marking both todos complete, then replying with only the first line.",
      "# probe repo",
    ]);
    expect(run.answers()).toEqual([{}, {}, {}]);
  });

  test("the subagent's read trips the fence", async () => {
    await using run = replaying(agentSide("*/subagent-and-todos/**/stdout.jsonl"));
    const turn = await say(await run.open({ policy: { fenced: CAPABILITIES } }));
    expect(turn.end).toMatchObject({ error: { code: "fence_breached" } });
  });

  test("the history that a load replays is muted, and trips no fence", async () => {
    await using run = replaying(
      agentSide("*/multi-turn*/**/stdout.jsonl", ["initialize", "session/load", "session/list"]),
    );
    const resume = { backend: "acp", profile: "earlier", id: "<UUID_1>" };
    mkdirSync(join(profilesFolder(run.env), resume.profile), { recursive: true });
    const session = await run.open({ resume, policy: { fenced: CAPABILITIES } });
    expect(session).toMatchObject({ alive: true, ref: resume });
    expect((await say(session)).events).toMatchObject([{ error: { message: expect.stringContaining("no answer") } }]);
  });

  test("that history, played as a turn, holds a rejected MCP call and a fetch", async () => {
    const opening = agentSide("*/subagent-and-todos/**/stdout.jsonl").slice(0, 5);
    const { sessionId } = opening[3].received.result;
    const updates = rowsOf(text("*/multi-turn*/**/stdout.jsonl").replaceAll('"replay-', '"call-')).filter(
      ({ method }) => method,
    );
    const history = updates.map((row) => ({ received: { ...row, params: { ...row.params, sessionId } } }));
    await using run = replaying([...opening, ...history, { received: { id: 3, result: { stopReason: "end_turn" } } }]);

    expect(finalCalls(await say(await run.open())).slice(5, 9)).toMatchObject([
      { kind: "mcp", status: "rejected", arguments: { marker: "turn1" } },
      { kind: "fetch", status: "completed", arguments: { url: "https://example.com/" } },
      { kind: "shell", status: "completed" },
      { kind: "mcp", status: "completed", mcp: { server: "p0probe", tool: "record" } },
    ]);
  });

  test("a spent quota is an error, and no text", async () => {
    await using run = replaying(agentSide("*/background*/**/stdout.jsonl"));
    expect((await say(await run.open())).events).toMatchObject([{ type: "error", error: { code: "quota" } }]);
  });

  test("an invalid key, with no second opinion to be had, names both possible causes", async () => {
    await using run = replaying(agentSide("*/failure*/**/stdout.jsonl", ["initialize", "session/new", "session/list"]));
    await expect(run.open()).rejects.toMatchObject({ hint: expect.stringMatching(/network.*credentials/) });
  });

  test("a switch of model and size, a refused value, and the way back", async () => {
    const methods = ["initialize", "session/new", ...Array(4).fill("session/set_config_option")];
    await using run = replaying(agentSide("*/parameterized*/**/*.jsonl", methods));
    const session = await run.open({ model: { id: "claude-opus-5-5@1m" } });
    expect(session.model).toMatchObject({ id: "claude-opus-5-5", effort: "medium", fast: false, contextWindow: 1e6 });
    expect(run.sent().slice(2)).toMatchObject([
      { params: { configId: "model", value: "claude-opus-5-5" } },
      { params: { configId: "context", value: "1m" } },
    ]);

    await expect(session.setModel({ id: "claude-opus-5-5" })).rejects.toThrow("Invalid value for context");
    await session.setModel({ id: "auto" });
    expect(session.model.id).toBe("auto");
  });

  test("a build that cannot list its models says to update", async () => {
    const unknownMethod = [
      { sent: { id: 9, method: "cursor/list_available_models" } },
      { received: { id: 9, error: JSON.parse(text("*/credential-free-probe.json")).responses[4].error } },
    ];
    await using run = replaying([...agentSide("*/background*/**/stdout.jsonl"), ...unknownMethod], "acp-models");
    expect((await run.cursor.models()).error).toMatchObject({ hint: "Run `cursor-agent update`." });
  });

  test("signed out: a quick error, and never `authenticate`", async () => {
    await using run = replaying(twoWay(text("*/signed-out-handshake.ndjson")));
    await expect(run.open()).rejects.toMatchObject({ code: "signed_out", hint: expect.stringContaining("login") });
    expect(run.sent().map(({ method }) => method)).toEqual(["initialize", "session/new"]);
  });

  test("signed out, on macOS", async () => {
    const { requests, responses } = JSON.parse(text("*/credential-free-probe.json"));
    await using run = replaying(
      oneWay(
        responses,
        requests.map(({ method }) => method),
      ),
    );
    await expect(run.open()).rejects.toMatchObject({ code: "signed_out" });
  });

  test("loading an unknown session", async () => {
    await using run = replaying(twoWay(text("*/missing-session.jsonl")));
    const resume = { backend: "acp", profile: "earlier", id: "gone" };
    await expect(run.open({ resume })).rejects.toMatchObject({ code: "session_lost" });
  });

  test("prompting an unknown session", async () => {
    const opened = [{ sent: { id: 9, method: "session/new" } }, agentSide("*/p5c/**/stdout.jsonl")[3]];
    opened[0].sent.id = opened[1].received.id;
    await using run = replaying([...twoWay(text("*/unknown-prompt-session.jsonl")), ...opened]);
    expect((await say(await run.open())).events).toMatchObject([{ error: { code: "session_lost" } }]);
  });

  test("a plan is shown, and our messages have the shapes that Cursor accepted from another client", async () => {
    const { planUpdate, createPlan } = JSON.parse(text("*/plan-and-ask*/analysis.json")).facts;
    const theirs = rowsOf(text("*/plan-and-ask*/**/stdin.jsonl"));
    const [handshake, opened] = rowsOf(text("*/subagent-and-todos/**/stdout.jsonl"));
    const { sessionId } = opened.result;
    const messages = [
      handshake,
      opened,
      { id: 3, result: {} },
      { method: "session/update", params: { sessionId, update: planUpdate } },
      { id: 0, method: createPlan[0].method, params: createPlan[0].params },
      { id: 4, result: { stopReason: "end_turn" } },
    ];
    await using run = replaying(oneWay(messages, ["initialize", "session/new", "session/set_mode", "session/prompt"]));
    const [server] = theirs[1].params.mcpServers;
    const env = Object.fromEntries(server.env.map(({ name }) => [name, "x"]));
    const session = await run.open({ mode: "plan", mcpServers: [{ ...server, env }] });
    const turn = await say(session, "Plan", (it) => it.type === "plan" && it.answer({ accepted: true }));

    expect(turn.events.slice(1, -1)).toMatchObject([
      { plan: { name: "Add CONTRIBUTING md", text: createPlan[0].params.plan } },
    ]);
    expect(run.sent()[1].params.mcpServers).toEqual([
      { ...server, env: server.env.map((it) => ({ ...it, value: "x" })) },
    ]);
    expect(run.sent()[2].params).toEqual({ ...theirs[3].params, sessionId });
    expect(run.answers()).toEqual([theirs.at(-2).result]);
  });

  test("no wire recording is left out", () => {
    // Two are measurements, and one is what an MCP server receives, which the bridge's tests play.
    const others = /SOURCES\.md$|\.capture\.json$|mcp-allow-always-server/;
    const files = [...new Bun.Glob("**/*").scanSync(join(RECORDINGS!, "acp"))].filter((file) => !others.test(file));
    expect([...used].sort()).toEqual(files.sort());
  });
});
