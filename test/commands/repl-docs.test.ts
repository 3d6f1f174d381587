import { expect, test } from "bun:test";
import { dirname } from "node:path";
import { $ } from "bun";
import { binary } from "../support/binary.ts";
import { codeBlocks } from "../support/docs.ts";
import { standIn } from "../support/stand-in/stand-in.ts";

async function shell(cli, script) {
  const env = { ...cli.env, PATH: `${dirname(await binary())}:${cli.env.PATH}` };
  return $`sh -e -c ${`git init -q\n${script}`} < /dev/null`.cwd(cli.workspace).env(env).text();
}

test.each(codeBlocks("repl.md", "sh"))("the example runs: %s", async (script) => {
  await using cli = standIn();
  await shell(cli, script);
  expect(cli.turns).toHaveLength(script.match(/cursorx repl/g).length);
});

test("the sample of events is what --json prints", async () => {
  await using cli = standIn({ model: (turn) => turn.say("Hello.") });
  const script = codeBlocks("repl.md", "sh").find((block) => block.includes("--json"));
  expect((await shell(cli, script)).replace(cli.workspace, "/project")).toBe(codeBlocks("repl.md", "text")[0]);
});
