/** Real Pi and real OpenCode 2 on the print backend, with the compiled binary and the stand-in. */
import { expect, test } from "bun:test";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openCode } from "../support/opencode-host.ts";
import { installInPi, PI, PiHost, withCursorTools } from "../support/pi-host.ts";
import { standIn } from "../support/stand-in/stand-in.ts";

const PRINT = { CURSORX_BACKEND: "print" };
const COMMAND = "echo ran >> runs.txt; cat notes.txt";

const read = (cli, name) => readFileSync(join(cli.workspace, name), "utf8");
const prompts = ({ context }) => context.filter(({ role }) => role === "user").length;
const allInPrintMode = (cli) =>
  cli.turns.every((turn) => cli.processes.find(({ pid }) => pid === turn.pid).argv.includes("--print"));

test("Pi shows Cursor's own tools as cards, and the next turn resumes the chat", async () => {
  await using cli = standIn({
    async model(turn) {
      await turn.write("notes.txt", "old\n");
      await turn.edit("notes.txt", "old", "new");
      await turn.say(`Found ${(await turn.shell(COMMAND)).text.includes("new")}`);
    },
  });
  await installInPi(withCursorTools(cli));
  await using pi = new PiHost(PI, cli, { env: { ...PRINT, CURSORX_APPROVE: "all" } });
  const run = await pi.prompt("Go");

  expect(run.calls.map((call) => call.arguments.tool)).toEqual(["Write", "Edit", "Shell"]);
  expect([run.text, read(cli, "notes.txt"), read(cli, "runs.txt")]).toEqual(["Found true", "new\n", "ran\n"]);
  cli.model = (turn) => turn.say(`Prompts: ${prompts(turn)}`);
  expect((await pi.prompt("Again")).text).toBe("Prompts: 2");
  expect(allInPrintMode(cli)).toBe(true);
});

test("Pi runs its own tools behind the fence", async () => {
  await using cli = standIn({
    async model(turn) {
      await turn.mcp("write", { path: "notes.txt", content: "new\n" });
      await turn.say(`Found ${(await turn.mcp("bash", { command: COMMAND })).text.trim()}`);
    },
  });
  await installInPi(cli);
  await using pi = new PiHost(PI, cli, { env: PRINT });
  const run = await pi.prompt("Go");

  expect(run.calls.map(({ name }) => name)).toEqual(["write", "bash"]);
  expect([run.text, read(cli, "runs.txt"), cli.turns.length]).toEqual(["Found new", "ran\n", 1]);
  expect(allInPrintMode(cli)).toBe(true);
});

test("OpenCode 2 reads, edits and runs a command in one process, each tool once", async () => {
  await using cli = standIn();
  const file = { path: join(cli.workspace, "notes.txt") };
  writeFileSync(file.path, "old\n");
  cli.model = async (turn) => {
    const [old] = /old/.exec((await turn.mcp("read", file)).text);
    await turn.mcp("edit", { ...file, oldString: old, newString: "new" });
    await turn.say(`Found ${(await turn.mcp("shell", { command: COMMAND })).text.trim()}`);
  };
  await using host = await openCode(2, cli, { env: PRINT });
  await host.serve();
  const run = await host.run("Change the note");

  expect(run).toMatchObject({ text: "Found new", tools: ["read: completed", "edit: completed", "shell: completed"] });
  expect([read(cli, "runs.txt"), cli.turns.length]).toEqual(["ran\n", 1]);
  cli.model = (turn) => turn.say(`Prompts: ${prompts(turn)}`);
  expect((await host.run("Again", { session: run.session })).text).toBe("Prompts: 2");
  expect(allInPrintMode(cli)).toBe(true);
});
