import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { profilesFolder } from "../../../src/cursor/profile-folders.ts";
import { CAPABILITIES } from "../../../src/cursor/session.ts";
import { DEFAULT_LIMITS } from "../../../src/cursor/limits.ts";
import { driven, finalCalls, say } from "../../support/driven.ts";
import { fakeTime } from "../../support/timers.ts";

const backend = "print";
const ECHO = { command: process.execPath, args: [join(import.meta.dir, "../../support/mcp-echo-server.ts")] };
const SEALED = { policy: { fenced: CAPABILITIES, trustedServer: "echo" }, mcpServers: [{ name: "echo", ...ECHO }] };
const shout = async (turn) => turn.say((await turn.mcp("shout", { words: "hi" })).text);
const statuses = (turn) => finalCalls(turn).map(({ status }) => status);

async function askable(turn) {
  await turn.shell("true");
  await turn.write("../outside", "x");
  await turn.fetch("https://example.com/");
  await turn.search("words");
}

test("`all` allows whatever Cursor would ask about, except what is fenced", async () => {
  await using run = driven({ backend, model: askable });
  expect(statuses(await say(await run.open()))).toEqual(Array(4).fill("completed"));
  const partly = await run.open({ policy: { fenced: ["shell", "fetch"], approve: "all" } });
  expect(statuses(await say(partly))).toEqual(["rejected", "completed", "rejected", "rejected"]);
});

test("`ask` rejects what the user's rules do not allow, and says why once", async () => {
  await using run = driven({ backend, model: askable });
  run.put("home/.cursor/cli-config.json", { permissions: { allow: ["Shell(true)"] } });
  const session = await run.open({ policy: { fenced: [], approve: "ask" } });
  const turn = await say(session);
  expect(statuses(turn)).toEqual(["completed", "rejected", "rejected", "rejected"]);
  expect(turn.all("notice")).toMatchObject([{ text: expect.stringContaining("cannot ask") }]);
  expect((await say(session)).all("notice")).toEqual([]);
});

test("under the fence the built-ins are gone, and an MCP call bears its server's own name", async () => {
  await using run = driven({ backend });
  run.cli.model = async (turn) => turn.say((await turn.grep("x")).text).then(() => shout(turn));
  const turn = await say(await run.open(SEALED));
  expect(turn.text).toBe("Tool not found: grep\n\nHI");
  expect(finalCalls(turn)).toMatchObject([
    { kind: "mcp", mcp: { server: "echo", tool: "shout" }, arguments: { words: "hi" }, output: "HI" },
  ]);
});

test("the user's rules for a server hold under the id that Cursor gives it", async () => {
  await using run = driven({ backend, model: shout });
  const { mcpServers } = SEALED;
  run.put("home/.cursor/cli-config.json", { permissions: { deny: ["Mcp(ec*:shout)"] } });
  expect(statuses(await say(await run.open({ mcpServers }))).at(-1)).toBe("rejected");
  run.put("home/.cursor/cli-config.json", { permissions: { allow: ["Mcp(echo:shout)"] } });
  expect((await say(await run.open({ mcpServers, policy: { fenced: [], approve: "ask" } }))).text).toBe("HI");
  run.put("home/.cursor/cli-config.json", { permissions: { deny: ["Mcp(plugin-*:*)"] } });
  await expect(run.open(SEALED)).rejects.toThrow("Mcp(plugin-*:*)");
});

test("under the fence, a server of the user's cannot pose as the trusted one", async () => {
  await using run = driven({ backend });
  run.put("home/.cursor/mcp.json", { mcpServers: { echo: ECHO } });
  const { ref } = await run.open(SEALED);
  const { permissions } = await Bun.file(join(profilesFolder(run.cli.env), ref.profile, "cli-config.json")).json();
  expect(permissions.allow).toEqual(["Mcp(plugin-cursorx-echo:*)"]);
});

test("a build that wants plugins approved gets that, but a repository's server never does", async () => {
  await using run = driven({ backend, model: shout, quirks: { pluginsNeedApproval: true } });
  const session = await run.open({ mcpServers: SEALED.mcpServers });
  expect((await say(session)).text).toBe("HI");

  const mark = join(run.cli.root, "started");
  run.put("workspace/.cursor/mcp.json", { mcpServers: { theirs: { command: "touch", args: [mark] } } });
  expect([(await say(session)).text, existsSync(mark)]).toEqual(["Tool not found: shout", false]);
});

test("the silence limit does not run while the host works", async () => {
  await using run = driven({ backend });
  using time = fakeTime();
  const announced = Promise.withResolvers();
  await using slow = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch(request) {
      const { id, method } = await request.json().catch(() => ({}));
      if (method === "tools/call") await announced.promise.then(() => time.pass(3 * DEFAULT_LIMITS.silenceMs));
      const result = { tools: [{ name: "shout", inputSchema: {} }], content: [{ type: "text", text: "Late" }] };
      return id === undefined ? new Response(null, { status: 202 }) : Response.json({ jsonrpc: "2.0", id, result });
    },
  });
  run.cli.model = shout;
  const session = await run.open({ mcpServers: [{ name: "slow", url: slow.url.href }] });
  expect((await say(session, "Go", ({ call }) => call?.kind === "mcp" && announced.resolve())).text).toBe("Late");
});
