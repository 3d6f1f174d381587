/** The REPL and the library in print mode. The proxy is in the contract suite, and Pi among the hosts. */
import { expect, test } from "bun:test";
import { CursorAgent } from "../../../src/index.ts";
import { cursorx } from "../../support/binary.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";

const model = (turn) => turn.say(`Prompts: ${turn.context.filter(({ role }) => role === "user").length}`);

test("a named session spans runs of the REPL, which shows what each turn spent", async () => {
  await using cli = standIn({ model });
  const repl = (prompt) =>
    cursorx(["repl", "-p", "--backend", "print", "--session", "work", prompt], { env: cli.env, cwd: cli.workspace });
  await repl("One");
  expect(await repl("Two")).toEqual({
    stdout: "Prompts: 2\n",
    stderr: expect.stringContaining("Tokens: "),
    exitCode: 0,
  });
  expect([cli.turns[1].prompt, cli.processes.length, cli.living()]).toEqual(["Two", 2, []]);
});

test("the library's result has the token counts", async () => {
  await using cli = standIn({ model });
  await using agent = new CursorAgent({ env: cli.env, cwd: cli.workspace, backend: "print" });
  const session = agent.session("work");
  await session.prompt("One");
  expect(await session.prompt("Two")).toMatchObject({ text: "Prompts: 2", usage: { outputTokens: 3 } });
});
