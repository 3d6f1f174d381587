/** The library on Node 22.13, from its tarball, in a project outside the checkout. */
import { afterAll, beforeAll, expect, test } from "bun:test";
import { cpSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { version } from "../../package.json";
import { ROOT } from "../../scripts/compile.ts";
import { latestRows } from "../../src/engine/journal-queries.ts";
import { execute } from "../support/binary.ts";
import { program } from "../support/programs.ts";
import { sandbox } from "../support/sandbox.ts";
import { compileStandIn } from "../support/stand-in/bundle.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { succeed } from "./checkout.ts";

const node = await program("node");
const box = sandbox();
const project = box.workspace;

beforeAll(async () => {
  await succeed(["npm", "pack", "--pack-destination", box.root], ROOT);
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  const tarball = join(box.root, `cursorx-${version}.tgz`);
  await succeed(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", tarball], project);
});
afterAll(() => box[Symbol.dispose]());

/** Turns the tests to the installed package and to Node's runner. Only Bun can build the stand-in, so that is done here. */
const forNode = {
  name: "for Node",
  setup(build) {
    build.onResolve({ filter: /^bun:test$/ }, () => ({ path: join(import.meta.dir, "node-test.ts") }));
    build.onLoad({ filter: /\/stand-in\/bundle\.ts$/ }, () => ({
      loader: "ts",
      contents: `export const compileStandIn = () => ${JSON.stringify(compileStandIn())};`,
    }));
    build.onLoad({ filter: /\/test\/.*\.ts$/ }, async ({ path }) => ({
      loader: "ts",
      contents: (await Bun.file(path).text())
        .replace("../../src/index.ts", "cursorx")
        .replaceAll("import.meta.dir", JSON.stringify(dirname(path)))
        .replaceAll("process.execPath", JSON.stringify(process.execPath)),
    }));
  },
};

test.each(["cursor-agent", "hooks", "function-tools", "answers"])("the tests in %s pass", async (name) => {
  const entrypoints = [join(ROOT, "test/agent", `${name}.test.ts`)];
  await Bun.build({ entrypoints, outdir: project, target: "node", external: ["cursorx"], plugins: [forNode] });

  const report = await succeed([node, "--test-reporter=tap", `${name}.test.js`], project, box.env);

  expect(report).toMatch(/^# pass [1-9]\d+\n# fail 0\n# cancelled 0\n# skipped 0$/m);
});

test("the example with a function tool prints its answer, and nothing else", async () => {
  await using cli = standIn({
    async model(turn) {
      const { text } = await turn.mcp("lookup", { id: 1001 });
      await turn.say(`It is:\n\`\`\`json\n{ "late": ${text.includes("delayed")} }\n\`\`\``);
    },
  });
  cpSync(join(project, "node_modules/cursorx/examples/function-tool.mjs"), join(project, "example.mjs"));

  expect(await execute([node, "example.mjs"], { env: cli.env, cwd: project })).toEqual({
    stdout: "Order 1001 is late.\n",
    stderr: "",
    exitCode: 0,
  });
  expect(cli.living()).toEqual([]);
});

test("the journal has its prompts, and the hourly budget holds across processes", async () => {
  await using cli = standIn({ model: (turn) => turn.say("Done") });
  const script = `import { CursorAgent } from "cursorx";
    const result = await new CursorAgent({ maxPromptsPerHour: 1 }).prompt("Go").catch((error) => error);
    console.log(result.code ?? result.text);`;
  const run = () => execute([node, "--input-type=module", "-e", script], { env: cli.env, cwd: project });

  expect([await run(), await run()]).toMatchObject([{ stdout: "Done\n", stderr: "" }, { stdout: "budget\n" }]);
  expect(latestRows(cli.env, 9).map(({ outcome }) => outcome)).toEqual(["completed", "failed"]);
});

test("an older Node is told which one it needs, and no Cursor starts", async () => {
  await using cli = standIn();
  const script = `import { CursorAgent } from "cursorx"; await new CursorAgent().prompt("Go");`;
  const argv = [await program("node", "20"), "--input-type=module", "-e", script];

  expect(await execute(argv, { env: cli.env, cwd: project })).toMatchObject({
    stderr: expect.stringMatching(/cursorx needs Node 22\.13 or later, and this is Node 20\./),
    exitCode: 1,
  });
  expect(cli.processes).toEqual([]);
});
