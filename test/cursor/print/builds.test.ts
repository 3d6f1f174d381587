/** Builds of the CLI that lack a flag. */
import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { textPart } from "../../../src/core/content.ts";
import { profilesFolder } from "../../../src/cursor/profile-folders.ts";
import { CAPABILITIES } from "../../../src/cursor/session.ts";
import { driven, finalCalls, say } from "../../support/driven.ts";
import { rig } from "../../support/rig.ts";
import { finish } from "../../support/turns.ts";

const lacking = (...unknownFlags) =>
  driven({ backend: "print", quirks: { unknownFlags }, model: (turn) => turn.say("Fine") });
const SEALED = { policy: { fenced: CAPABILITIES } };
const PICTURE = [textPart("Look"), { type: "image", mimeType: "image/png", data: btoa("pixels") }];

test("flags that a turn can do without are dropped, and not tried again", async () => {
  await using run = lacking("--single-turn", "--stream-partial-output", "--workspace", "--disable-project-configs");
  expect((await say(await run.open())).text).toBe("Fine");
  expect((await say(await run.open())).text).toBe("Fine");
  expect([run.cli.processes.length, run.cli.turns.length]).toEqual([6, 2]);
});

test("without --allowed-tools the deny rules hold the fence, and the user is told", async () => {
  await using run = lacking("--allowed-tools");
  run.cli.model = (turn) => turn.write("made", "x");
  const turn = await say(await run.open(SEALED));
  expect([finalCalls(turn), readdirSync(run.cli.workspace)]).toMatchObject([[{ status: "rejected" }], []]);
  expect(turn.all("notice")).toMatchObject([{ text: expect.stringContaining("only deny rules") }]);
});

test("a build that has renamed a tool runs without --allowed-tools", async () => {
  await using run = lacking();
  const wrapCommand = (argv) =>
    argv.includes("--allowed-tools")
      ? "echo 'Invalid --allowed-tools value(s): mcp_tool_call. Expected one of: x' >&2; exit 1"
      : argv;
  expect((await say(await run.open({ ...SEALED, hooks: { wrapCommand } }))).text).toBe("Fine");
});

test("a model that stops at the deny rules is steered to the host's tool, in the same chat", async () => {
  await using proxy = await rig({ settings: { backend: "print" }, quirks: { unknownFlags: ["--allowed-tools"] } });
  proxy.cli.model = (turn) => (proxy.cli.turns.length === 1 ? turn.shell("ls") : turn.mcp("bash", { command: "ls" }));
  expect([(await proxy.chat().ask("Go")).calls, proxy.sessions()]).toMatchObject([[{ name: "bash" }], 1]);
});

test.each([
  ["--disable-project-configs", "protocol", {}],
  ["--plugin-dir", "tools_unavailable", { mcpServers: [{ name: "own", command: "false" }] }],
  ["--mode", "usage", { mode: "plan" }],
  ["--output-format", "protocol", {}],
])("a turn that needs %s fails with the cause", async (flag, code, options) => {
  await using run = lacking(flag);
  run.put("workspace/.cursor/cli.json", { permissions: { allow: ["Shell(*)"] } });
  const { end } = await say(await run.open(options));
  expect([end, run.cli.turns]).toMatchObject([{ error: { code, message: expect.stringContaining(flag) } }, []]);
});

test("a flag that is not ours is not chased for ever", async () => {
  await using run = lacking();
  const { end } = await say(await run.open({ hooks: { wrapCommand: (argv) => [...argv, "--novel"] } }));
  expect([end.error.message, run.cli.processes.length]).toEqual([expect.stringContaining("--novel"), 1]);
});

test("without --image the model is pointed to a file in the profile", async () => {
  await using run = lacking("--image");
  const turn = await finish((await run.open()).prompt(PICTURE));
  const [, file] = /see it: (.*)\]/.exec(run.cli.turns[0].prompt);
  expect(file).toStartWith(profilesFolder(run.cli.env));
  expect([readFileSync(file, "utf8"), turn.all("notice")]).toEqual(["pixels", []]);
});

test.each([
  ["the fence bars reading it too", ["--image"], "image/png"],
  ["its type is unknown", [], "image/x-novel"],
])("an image becomes a placeholder and a notice when %s", async (_, flags, mimeType) => {
  await using run = lacking(...flags);
  const turn = await finish((await run.open(SEALED)).prompt([PICTURE[0], { ...PICTURE[1], mimeType }]));
  const facts = expect.stringContaining(`${mimeType}, 6 bytes`);
  expect([run.cli.turns[0], turn.all("notice")]).toMatchObject([{ prompt: facts, images: [] }, [{ text: facts }]]);
});
