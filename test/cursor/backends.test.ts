import { expect, test } from "bun:test";
import { pairTiers } from "../../src/core/model-choices.ts";
import { childEnvironment } from "../../src/cursor/cli.ts";
import { createCursor } from "../../src/cursor/cursor.ts";
import { driven, say } from "../support/driven.ts";

const handshakes = ({ cli }) => cli.processes.filter(({ argv }) => argv.includes("acp")).length;

test("a CLI without ACP gets one try, and an error that says to update", async () => {
  await using run = driven({ quirks: { noAcp: true } });
  const outdated = { code: "protocol", hint: "Run `cursor-agent update`." };

  await expect(run.open()).rejects.toMatchObject(outdated);
  expect([run.cli.processes.length, run.cli.turns, run.profiles()]).toEqual([1, [], []]);
  expect(await run.cursor.models()).toMatchObject({ source: "fallback", error: outdated });
});

test("print mode by choice tries no handshake and gives no notice", async () => {
  await using run = driven({ backend: "print" });
  expect((await say(await run.open())).all("notice")).toEqual([]);
  expect(handshakes(run)).toBe(0);
});

test("a handshake that never comes says to update too", async () => {
  await using run = driven({ quirks: { hangsOn: "initialize" }, limits: { startMs: 20 } });
  await expect(run.open()).rejects.toMatchObject({ code: "timeout", hint: expect.stringContaining("update") });
});

test("a launcher that exits without a word, as in an update, is started again", async () => {
  await using run = driven();
  let exits = 1;
  const hooks = { wrapCommand: (argv) => (exits-- > 0 ? "exit 0" : argv) };
  expect((await run.open({ hooks })).alive).toBe(true);
});

test.each([
  ["win32", {}],
  ["linux", { MSYSTEM: "MINGW64", Shell: "/usr/bin/bash" }],
])("on %s, what Git Bash sets reaches Cursor as %j", (platform, passed) => {
  const inherited = { MSYSTEM: "MINGW64", Shell: "/usr/bin/bash", PATH: "/bin" };
  const { MSYSTEM, Shell, PATH } = childEnvironment(inherited, { variables: {} }, "/", platform);
  expect({ MSYSTEM, Shell, PATH }).toEqual({ ...passed, PATH: "/bin" });
});

test.each(["acp", "print"] as const)("a window title ahead of the first message is skipped on %s", async (backend) => {
  await using run = driven({ backend, quirks: { preamble: "\x1b]0;title\x07" } });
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
  const sizes = ({ models }) => models.flatMap(pairTiers).filter(({ standard }) => standard.id.includes("@"));
  expect(sizes(await run.cursor.models())).not.toEqual([]);
  expect(sizes(await createCursor({ ...run.options, backend: "print" }).models())).toEqual([]);
});
