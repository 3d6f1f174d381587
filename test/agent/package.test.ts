/** The library as a user gets it: packed, in a project of its own, with the examples of its docs. */
import { afterAll, beforeAll, expect, test } from "bun:test";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { $ } from "bun";
import { ROOT } from "../../scripts/compile.ts";
import { codeBlocks } from "../support/docs.ts";
import { sandbox } from "../support/sandbox.ts";
import { standIn } from "../support/stand-in/stand-in.ts";

const EXAMPLES = codeBlocks("library.md", "ts");
const MISUSE = `import { CursorAgent } from "cursorx";
import { z } from "zod";
// @ts-expect-error
new CursorAgent({ mode: "edit" });
const schema = z.object({ id: z.number() });
const agent: CursorAgent = new CursorAgent({
  tools: [
    { name: "plain", description: "", schema: { type: "object" }, run: (input) => input.anything },
    // @ts-expect-error
    { name: "typed", description: "", schema, run: (input) => input.id.trim() },
  ],
});
// @ts-expect-error
(await agent.prompt("", { schema })).value?.id.trim();
(await agent.session("a").prompt("", { schema })).value?.id.toFixed();
interface DeclaredSchema { type?: string }
await agent.prompt("", { schema: {} as DeclaredSchema });
`;
const box = sandbox();
const project = box.workspace;
const bun = process.execPath;

beforeAll(async () => {
  const installed = join(project, "node_modules/cursorx");
  mkdirSync(installed, { recursive: true });
  const tarball = join(box.root, "cursorx.tgz");
  await $`${bun} pm pack --ignore-scripts --filename ${tarball}`.cwd(ROOT).quiet();
  await $`tar -xzf ${tarball} -C ${installed} --strip-components 1`;
  const { dependencies } = JSON.parse(readFileSync(join(installed, "package.json"), "utf8"));
  for (const name of [...Object.keys(dependencies), "bun-types"]) {
    mkdirSync(dirname(join(project, "node_modules", name)), { recursive: true });
    symlinkSync(join(ROOT, "node_modules", name), join(project, "node_modules", name));
  }
  EXAMPLES.forEach((code, index) => writeFileSync(join(project, `example-${index}.ts`), code));
  writeFileSync(join(project, "quick-start.ts"), readFileSync(join(ROOT, "examples/quick-start.ts")));
});
afterAll(() => box[Symbol.dispose]());

async function run(cli, ...args) {
  const { stdout, stderr, exitCode } = await $`${bun} ${args}`.cwd(project).env(cli.env).nothrow().quiet();
  return { stdout: stdout.toString(), stderr: stderr.toString(), exitCode };
}

test("the examples type-check against it, and a misuse does not", async () => {
  const compilerOptions = {
    strict: true,
    target: "ESNext",
    lib: ["ESNext"],
    module: "Preserve",
    moduleResolution: "bundler",
    allowImportingTsExtensions: true,
    noEmit: true,
    skipLibCheck: true,
    types: ["bun-types"],
  };
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  writeFileSync(join(project, "misuse.ts"), MISUSE);
  expect(await run(box, "check")).toMatchObject({ exitCode: 0 });
});

test.each(EXAMPLES.map((_, index) => index))("example %i runs, prints only its own output, and ends", async (index) => {
  await using cli = standIn({ model: (turn) => turn.say("The answer.") });
  expect(await run(cli, `example-${index}.ts`)).toEqual({
    stdout: expect.stringMatching(/^The answer\.( \[\])?\n?$/),
    stderr: "",
    exitCode: 0,
  });
  expect(cli.living()).toEqual([]);
});

test("the quick start takes --cwd and a prompt, and reports a failure", async () => {
  await using cli = standIn();
  writeFileSync(join(cli.workspace, "a.txt"), "the content");
  expect(await run(cli, "quick-start.ts", "--cwd", cli.workspace, "!read a.txt")).toMatchObject({
    stdout: expect.stringContaining("the content"),
    exitCode: 0,
  });
  cli.quirks.signedOut = true;
  expect(await run(cli, "quick-start.ts", "hi")).toMatchObject({
    stderr: expect.stringContaining("cursorx login"),
    exitCode: 1,
  });
});
