import { describe, expect, test } from "bun:test";
import { execute } from "../support/binary.ts";
import { plantBunConfig } from "../support/planted-config.ts";
import { sandbox } from "../support/sandbox.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { freshClone, pathWith, succeed } from "./checkout.ts";

/** The real environment says how to reach the registry. Under npm it also tells Bun that there is a Node. */
const envOf = (box, tools) => ({
  ...process.env,
  NODE: undefined,
  npm_node_execpath: undefined,
  PATH: pathWith(box.root, ...tools),
});

describe.each([
  ["Node and npm", ["node", "npm"], ["npm", "run", "--silent"]],
  ["Bun", ["bun"], ["bun", "run", "--silent"]],
])("a fresh clone, with only %s", (_, tools, run) => {
  test("installs what the REPL needs, stays clean, and ignores Bun's configuration files", async () => {
    await using cli = standIn();
    const cwd = await freshClone(cli.root);
    const real = envOf(cli, tools);
    const env = { ...cli.env, PATH: real.PATH };
    const start = [...run, "start", "--"];

    expect(await succeed([...start, "--help"], cwd, real)).toContain("--read-only");
    expect(await succeed([...start, "-p", "hello"], cwd, env)).toBe("You said: hello\n");
    expect(await succeed(["git", "status", "--porcelain"], cwd, env)).toBe("");

    // Here the workspace is the clone itself.
    const hasRun = plantBunConfig(cwd);
    expect(await succeed([...start, "-p", "again"], cwd, env)).toBe("You said: again\n");
    expect(hasRun()).toBe(false);
  });

  test("installs what the tests need", async () => {
    using box = sandbox();
    const cwd = await freshClone(box.root);
    // These compile the binary, run the stand-in and use the protocol SDKs. The whole suite would run a second time.
    const sample = ["test/commands/install.test.ts", "test/stand-in/acp.test.ts"];

    const outcome = await execute([...run, "test", "--", ...sample], { cwd, env: envOf(box, tools) });

    expect(outcome).toMatchObject({ stderr: expect.stringMatching(/ 0 fail[^]*across 2 files/), exitCode: 0 });
  });
});
