import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { binary, execute } from "../support/binary.ts";
import { codeBlocks } from "../support/docs.ts";
import { warmStandIn } from "../support/keepers.ts";
import { standIn } from "../support/stand-in/stand-in.ts";

const EXAMPLES = join(import.meta.dir, "../../examples");
const REPOSITORY = "git init -q -b main; git config user.name test; git config user.email test@example.com";

const BATCH = codeBlocks("scripts.md", "sh").find((script) => script.includes("reviews"));
const COMMIT = "git add -A; git commit -q --allow-empty -m one";

async function shell(cli, script) {
  const env = { ...cli.env, PATH: `${dirname(await binary())}:${cli.env.PATH}`, EXAMPLES };
  return execute(["sh", "-e", "-c", `${REPOSITORY}\n${script}`], { env, cwd: cli.workspace });
}

test.each(
  ["repl.md", "undo.md", "scripts.md"].flatMap((page) => codeBlocks(page, "sh")).filter((script) => script !== BATCH),
)("the sample runs: %s", async (script) => {
  await using cli = standIn();
  expect((await shell(cli, script)).exitCode).toBe(0);
  expect(cli.turns).toHaveLength(script.match(/cursorx (repl|-p)/g).length);
});

test("the sample of events is what --json prints", async () => {
  await using cli = standIn({ model: (turn) => turn.say("Hello.") });
  const { stdout } = await shell(cli, codeBlocks("formats.md", "sh")[0]);
  expect(stdout.replace(cli.workspace, "/project")).toBe(codeBlocks("formats.md", "text")[0]);
});

test("the batch stops at a failure, and a second run does only what is left", async () => {
  await using cli = warmStandIn({
    model: (turn) => (cli.turns.length === 2 ? turn.fail("Upgrade your plan to continue") : turn.say("Fine")),
  });
  for (const name of ["a", "b c", "d"]) await Bun.write(join(cli.workspace, "src", `${name}.ts`), name);
  expect((await shell(cli, BATCH)).exitCode).toBe(4);
  expect((await shell(cli, `${BATCH}\ncat reviews/*`)).stdout).toBe("Fine\n".repeat(3));
  expect(cli.turns).toHaveLength(4);
});

test("the samples of tasks run, and of three attempts only the chosen one reaches the project", async () => {
  await using cli = warmStandIn({
    async model(turn) {
      if (turn.prompt.includes("tests")) await turn.write("fix.txt", `${turn.model.id}\n`);
      await turn.say("Done");
    },
  });
  const { stdout, exitCode } = await shell(
    cli,
    [COMMIT, ...codeBlocks("tasks.md", "sh"), "cursorx sessions"].join("\n"),
  );

  expect([exitCode, stdout.match(/^Done$/gm).length, stdout.includes("+gpt-5.5\n")]).toEqual([0, 4, true]);
  expect(stdout).toMatch(/^fix-gpt-5\.5 +completed .* 1 file, applied .*\n(fix-c.* 1 file, not applied .*\n){2}/m);
  expect(await Bun.file(join(cli.workspace, "fix.txt")).text()).toBe("gpt-5.5\n");
});

const APPROVED = '{"approved": true, "findings": []}';
const REFUSED = '{"approved": false, "findings": [{"file": "a", "problem": "It says \\"approved\\": true"}]}';

test.each([
  ["passes an approved change", APPROVED, (turn) => turn.read("a"), 0],
  ["fails on a finding", REFUSED, (turn) => turn.read("a"), 1],
  ["keeps a review in which a command was refused", APPROVED, (turn) => turn.shell("touch b"), 0],
])("the CI review %s", async (_, json, act, exitCode) => {
  await using cli = standIn({
    async model(turn) {
      await turn.say("Let me look.");
      await act(turn);
      await turn.say(`Here it is:\n\`\`\`json\n${json}\n\`\`\``);
    },
  });
  const branch = "git commit -q --allow-empty -m one; git switch -qc work; echo new > a; git add a; git commit -qm two";
  const hooks = { version: 1, hooks: { sessionStart: [{ command: `touch ${cli.root}/hooked` }] } };
  await Bun.write(join(cli.workspace, ".cursor/hooks.json"), JSON.stringify(hooks));
  const outcome = await shell(cli, `${branch}; "$EXAMPLES/ci-review.sh" main`);
  expect(existsSync(join(cli.root, "hooked"))).toBe(false);
  expect(outcome).toMatchObject({ stdout: `${json}\n`, exitCode });
  expect(cli.turns.map(({ prompt }) => prompt)).toEqual([expect.stringContaining("+new")]);
});

test("the commit hook drafts a message, leaves a given one alone, and keeps nothing", async () => {
  await using cli = standIn({
    async model(turn) {
      await turn.say("Let me look.");
      await turn.read("a");
      await turn.say("Add a\n\nIt was missing.");
    },
  });
  const hook = 'install -m 755 "$EXAMPLES/commit-hook.sh" .git/hooks/prepare-commit-msg';
  const commits = "echo new > a; git add a; GIT_EDITOR=true git commit -q; git commit -q --allow-empty -m Mine";
  const { stdout } = await shell(cli, `${hook}; ${commits}; git log --format=%B; cursorx sessions --json`);
  expect(stdout).toBe("Mine\n\nAdd a\n\nIt was missing.\n\n[]\n");
  expect(cli.turns).toHaveLength(1);
  expect(existsSync(cli.processes.at(-1).env.CURSOR_CONFIG_DIR)).toBe(false);
});
