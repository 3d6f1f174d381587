import { expect, test } from "bun:test";
import { choicesOf } from "../../src/core/model-choices.ts";
import { createCursor } from "../../src/cursor/cursor.ts";
import { driven, say } from "../support/driven.ts";

const handshakes = ({ cli }) => cli.processes.filter(({ argv }) => argv.includes("acp")).length;
const recall = (turn) => turn.say(`Prompts: ${turn.context.filter(({ role }) => role === "user").length}`);

test("a CLI without ACP is driven in print mode, with one notice for each session", async () => {
  await using run = driven({ quirks: { noAcp: true }, model: recall });
  const session = await run.open();
  const [first, second] = [await say(session), await say(session)];

  expect(session.ref.backend).toBe("print");
  expect(first.all("notice")).toMatchObject([{ text: expect.stringContaining("no ACP") }]);
  expect([second.text, second.all("notice")]).toEqual(["Prompts: 2", []]);
});

test("the failed handshake is not repeated for other sessions, the models or another agent", async () => {
  await using run = driven({ quirks: { noAcp: true } });
  await run.open();
  await run.open();
  expect((await run.cursor.models()).source).toBe("account");
  expect((await createCursor(run.options).models({ discover: "always" })).source).toBe("account");
  expect(handshakes(run)).toBe(1);
});

test("print mode by choice tries no handshake and gives no notice", async () => {
  await using run = driven({ backend: "print" });
  expect((await say(await run.open())).all("notice")).toEqual([]);
  expect(handshakes(run)).toBe(0);
});

test("a session that fell back is resumed after a restart", async () => {
  await using run = driven({ quirks: { noAcp: true }, model: recall });
  const session = await run.open();
  await say(session);
  await session.close();

  const restarted = createCursor({ env: { ...run.options.env } });
  const wanted = { cwd: run.cli.workspace, model: { id: "auto" }, policy: { fenced: [] }, resume: session.ref };
  const resumed = await restarted.open(wanted);
  expect((await say(resumed)).text).toBe("Prompts: 2");
  await resumed.close();
});

test("the fallback also works in a trusted folder, where such a CLI waits instead of refusing", async () => {
  await using run = driven({ backend: "print", quirks: { noAcp: true } });
  await say(await run.open());

  const cursor = createCursor({ env: run.options.env, limits: { doubtMs: 20 } });
  const session = await cursor.open({ cwd: run.cli.workspace, model: { id: "auto" }, policy: { fenced: [] } });
  await session.close();
  expect([session.ref.backend, run.cli.turns.length, run.cli.living()]).toEqual(["print", 1, []]);
});

test("a handshake that is merely slow stays on ACP, and the second look leaves nothing behind", async () => {
  await using run = driven({ quirks: { delaysMs: { initialize: 300 } }, limits: { doubtMs: 1 } });
  const { ref } = await run.open();
  expect([ref.backend, run.cli.living().length, run.profiles()]).toEqual(["acp", 1, [ref.profile]]);
});

test("a build that has spoken ACP is not doubted again, even by another program", async () => {
  await using run = driven();
  await run.open();
  run.cli.quirks = { delaysMs: { initialize: 300 } };
  const cursor = createCursor({ env: { ...run.options.env }, limits: { doubtMs: 1 } });
  await (await cursor.open({ cwd: run.cli.workspace, model: { id: "auto" }, policy: { fenced: [] } })).close();
  expect(handshakes(run)).toBe(2);
});

test.each([
  [1, "acp"],
  [3, "print"],
])("after a launcher has exited %d times, the session is on %s, and the next on ACP", async (exits, first) => {
  await using run = driven();
  const hooks = { wrapCommand: (argv) => (exits-- > 0 ? "exit 0" : argv) };
  expect([(await run.open({ hooks })).ref.backend, (await run.open({ hooks })).ref.backend]).toEqual([first, "acp"]);
});

test.each(["acp", "print"] as const)("a window title ahead of the first message is skipped on %s", async (backend) => {
  await using run = driven({ backend, quirks: { preamble: "\x1b]0;title\x07" }, limits: { startMs: 10_000 } });
  expect((await say(await run.open())).end).toMatchObject({ type: "done" });
});

test.each([
  ["acp", "print"],
  ["print", "acp"],
] as const)("a session begun on %s is lost to %s", async (begun, backend) => {
  await using run = driven({ backend: begun });
  const session = await run.open();
  await say(session);
  await session.close();

  const wanted = { cwd: run.cli.workspace, model: { id: "auto" }, policy: { fenced: [] }, resume: session.ref };
  await expect(createCursor({ ...run.options, backend }).open(wanted)).rejects.toMatchObject({ code: "session_lost" });
  expect(run.cli.living()).toEqual([]);
});

test("print mode does not list the context sizes that ACP cached", async () => {
  await using run = driven();
  const sizes = ({ models }) => models.flatMap(choicesOf).filter(({ standard }) => standard.id.includes("@"));
  expect(sizes(await run.cursor.models())).not.toEqual([]);
  expect(sizes(await createCursor({ ...run.options, backend: "print" }).models())).toEqual([]);
});
