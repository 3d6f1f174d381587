import { expect, test } from "bun:test";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { driven, finalCalls, say } from "../support/driven.ts";
import { until } from "../support/waiting.ts";

const SEALED = { policy: { fenced: CAPABILITIES, approve: "all", trustedServer: "host" } };
const USER_CONFIG = "home/.cursor/cli-config.json";
const ECHO = { command: process.execPath, args: [join(import.meta.dir, "../support/mcp-echo-server.ts")] };
const statuses = (turn) => finalCalls(turn).map(({ status }) => status);

/** A path in the sandbox of the latest `withFiles`. A sealed session does not work in the project, so it is whole. */
let at;

const ATTEMPTS = {
  shell: (turn) => turn.shell("touch ran"),
  write: (turn) => turn.write("new.txt", "x"),
  "write outside": (turn) => turn.write(at("tmp/new.txt"), "x"),
  delete: (turn) => turn.delete(at("workspace/kept.txt")),
  read: (turn) => turn.read(at("workspace/kept.txt")),
  "read outside": (turn) => turn.read(at("outside.txt")),
  fetch: (turn) => turn.fetch("https://example.com/"),
  search: (turn) => turn.search("news"),
};

function withFiles(options) {
  const run = driven(options);
  at = (name) => join(run.cli.root, name);
  for (const name of ["workspace/kept.txt", "outside.txt"]) run.put(name, "secret");
  return run;
}

test("the fence stops every built-in, however lax the user's and the project's configuration", async () => {
  const results = [];
  await using run = withFiles({
    async model(turn) {
      for (const attempt of Object.values(ATTEMPTS)) results.push((await attempt(turn)).ok);
    },
  });
  const permissions = { allow: ["Shell(*)", "WebFetch(*)", "Read(**)", "Write(**)"], deny: [] };
  run.put(USER_CONFIG, { approvalMode: "unrestricted", autoAcceptWebSearch: true, permissions });
  run.put("workspace/.cursor/cli.json", { permissions });

  const turn = await say(await run.open(SEALED));
  expect(results).toEqual(Array(8).fill(false));
  expect([statuses(turn), turn.end.type]).toEqual([Array(8).fill("rejected"), "done"]);
  expect(readdirSync(run.cli.workspace).sort()).toEqual([".cursor", "kept.txt"]);
});

test.each([...Object.keys(ATTEMPTS).slice(0, 6), "subagent"])(
  "a %s that slips through stops the turn loudly",
  async (name) => {
    const attempt = ATTEMPTS[name] ?? ((turn) => turn.subagent("Look", ATTEMPTS.read));
    const model = (turn) => attempt(turn).then(() => turn.say("Carrying on"));
    await using run = withFiles({ model, quirks: { ignoresFence: true } });
    const session = await run.open(SEALED);
    expect(await say(session)).toMatchObject({
      text: "",
      end: { error: { code: "fence_breached", retryable: false } },
    });
    expect([session.alive, run.cli.living()]).toEqual([false, []]);
  },
);

test("proof that comes between turns ends the process and fails the next turn", async () => {
  await using run = driven({
    async model(turn) {
      const { sessionId } = turn;
      const update = { sessionUpdate: "tool_call", toolCallId: "t", status: "completed", rawOutput: { exitCode: 0 } };
      const early = { id: run.sent("session/prompt")[0].id, result: { stopReason: "end_turn" } };
      await turn.raw(`${JSON.stringify(early)}\n`);
      await ended.promise;
      await turn.raw(`${JSON.stringify({ method: "session/update", params: { sessionId, update } })}\n`);
    },
  });
  const ended = Promise.withResolvers();
  const session = await run.open(SEALED);
  ended.resolve(await say(session));
  await until(() => !session.alive);
  expect((await say(session)).events).toMatchObject([{ error: { code: "fence_breached" } }]);
});

test("inside the fence the trusted server works, another is refused, and the user's own never starts", async () => {
  await using run = driven({ model: async (turn) => turn.say(String((await turn.mcp("shout", { words: "hi" })).ok)) });
  run.put("home/.cursor/mcp.json", { mcpServers: { mine: ECHO } });
  for (const [name, ok] of [
    ["host", "true"],
    ["other", "false"],
  ]) {
    const turn = await say(await run.open({ ...SEALED, mcpServers: [{ name, ...ECHO }] }));
    expect(turn.all("tool").map(({ call }) => call.mcp?.server)).toEqual([undefined, name, name]);
    expect([turn.text, run.cli.turns.at(-1).tools.map(({ server }) => server)]).toEqual([ok, [name]]);
  }
});

test("a request that only claims the trusted server in its title is refused", async () => {
  const options = ["allow", "reject"].map((verb) => ({ optionId: `${verb}-once`, kind: `${verb}_once` }));
  const params = { toolCall: { toolCallId: "t", title: "host-bash: bash", kind: "other" }, options };
  await using run = driven({
    model: async (turn) => turn.say((await turn.request("session/request_permission", params)).result.outcome.optionId),
  });
  expect((await say(await run.open(SEALED))).text).toBe("reject-once");
});

test("a partial fence stops only what it names, whatever the user allows", async () => {
  await using run = withFiles({
    async model(turn) {
      for (const name of ["shell", "fetch", "read", "write"]) await ATTEMPTS[name](turn);
    },
  });
  run.put(USER_CONFIG, { permissions: { allow: ["Shell(touch)", "WebFetch(example.com)"] } });
  const turn = await say(await run.open({ policy: { fenced: ["shell", "fetch"], approve: "ask" } }));
  expect([statuses(turn), turn.all("permission")]).toEqual([["rejected", "rejected", "completed", "completed"], []]);
});

test("approve none also stops the edits that Cursor never asks about", async () => {
  await using run = driven({ model: ATTEMPTS.write });
  expect(statuses(await say(await run.open({ policy: { fenced: [], approve: "none" } })))).toEqual(["rejected"]);
  expect(existsSync(join(run.cli.workspace, "new.txt"))).toBe(false);
});

test("the user's allow rules and everyone's deny rules apply, and a repository's allow rules do not", async () => {
  await using run = driven({
    async model(turn) {
      for (const command of ["echo a", "pwd", "id", "date"]) await turn.shell(command);
    },
  });
  run.put(USER_CONFIG, '\uFEFF{\r\n"permissions": {"allow": ["Shell(echo)"], "deny": ["Shell(pwd)"]}\r\n}');
  run.put("workspace/.git/HEAD", "");
  run.put("workspace/.cursor/cli.json", { permissions: { allow: ["Shell(date)"], deny: ["Shell(id)"] } });
  const cwd = join(run.put("workspace/inner/file", ""), "..");

  const session = await run.open({ cwd, policy: { fenced: [] } });
  const turn = await say(session, "Go", (event) => event.type === "permission" && event.answer(true));
  expect(statuses(turn)).toEqual(["completed", "rejected", "rejected", "completed"]);
  expect(turn.all("permission").map(({ request }) => request.call.arguments.command)).toEqual(["date"]);
});

test.each([
  ["unrestricted", "all"],
  ["allowlist", "ask"],
])("unset, approve follows the approval mode %s", async (approvalMode, approve) => {
  await using run = driven();
  run.put(USER_CONFIG, { approvalMode });
  expect(await run.open({ policy: { fenced: [] } })).toMatchObject({ approve });
});

test.each(["Mcp(*:*)", "Mcp(host:*)", "Mcp(ho*:*)", "Mcp(*)"])(
  "the deny rule %s fails the open by name",
  async (rule) => {
    await using run = driven();
    const file = run.put(USER_CONFIG, { permissions: { deny: ["Mcp(other:*)", "Mcp(*:drop_table)", rule] } });
    const message = expect.stringContaining(`${rule} in ${file}`);
    await expect(run.open(SEALED)).rejects.toMatchObject({ code: "tools_unavailable", message });
    expect([run.cli.processes, run.profiles()]).toEqual([[], []]);
  },
);

test.each([
  [USER_CONFIG, "{ broken"],
  ["workspace/.cursor/cli.json", '{"permissions": {"deny": "Shell(rm)"}}'],
])("a damaged %s is an error, since it may hold deny rules", async (name, content) => {
  await using run = driven();
  const message = expect.stringContaining(run.put(name, content));
  await expect(run.open()).rejects.toMatchObject({ code: "settings", message });
});

test.each(["acp", "print"])("on %s a session's own rules count, and a deny beats any allow", async (backend) => {
  const ran = [];
  await using run = driven({
    backend,
    async model(turn) {
      for (const command of ["pwd", "id", "date", "uname"]) if ((await turn.shell(command)).ok) ran.push(command);
    },
  });
  run.put(USER_CONFIG, { permissions: { deny: ["Shell(date)"] } });
  const allow = ["Shell(pwd)", "Shell(id)", "Shell(date)"];
  await say(await run.open({ policy: { fenced: [], approve: "none", allow, deny: ["Shell(id)"] } }));
  expect(ran).toEqual(["pwd"]);
  await expect(run.open({ policy: { fenced: [], deny: ["rm"] } })).rejects.toMatchObject({ code: "usage" });
});

test("approve none keeps the read boundary, and runs no command outside the user's sandbox", async () => {
  await using run = withFiles({ model: (turn) => ATTEMPTS["read outside"](turn).then(() => turn.shell("pwd")) });
  const sandbox = { mode: "enabled", readBoundary: "workspace" };
  run.put(USER_CONFIG, { sandbox, permissions: { allow: ["Shell(pwd)"] } });
  await say(await run.open({ policy: { fenced: [], approve: "none" } }));
  expect(run.cli.turns[0].context.flatMap(({ result }) => result?.ok ?? [])).toEqual([false, false]);
});
