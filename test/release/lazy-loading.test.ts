/** The source is run, since only there can one see which packages were loaded. The executable splits at the same imports. */
import { expect, test } from "bun:test";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";
import { standIn } from "../support/stand-in/stand-in.ts";

const PROTOCOL_PACKAGES = ["@agentclientprotocol/sdk", "@modelcontextprotocol/server", "zod"];

/** Which of those packages a command has loaded when it ends. `meanwhile` gets its first output, and its input then ends. */
async function findLoaded(args, meanwhile) {
  await using cli = standIn();
  const [probe, list] = [join(cli.root, "probe.js"), join(cli.root, "loaded")];
  const note = `require("node:fs").writeFileSync(${JSON.stringify(list)}, Object.keys(require.cache).join())`;
  writeFileSync(probe, `process.on("exit", () => ${note});`);
  const argv = [process.execPath, "--preload", probe, join(ROOT, "src/main.ts"), ...args];
  await using child = Bun.spawn(argv, { env: cli.env, cwd: cli.workspace, stdin: "pipe" });
  await meanwhile?.(new TextDecoder().decode((await child.stdout.getReader().read()).value));
  await child.stdin.end();

  expect(await child.exited).toBe(0);
  return PROTOCOL_PACKAGES.filter((name) => readFileSync(list, "utf8").includes(`/node_modules/${name}/`));
}

test("--version loads none of the protocols' packages", async () => {
  expect(await findLoaded(["--version"])).toEqual([]);
});

test("an idle proxy loads none of them, even to list the models", async () => {
  const loaded = await findLoaded(["proxy", "--managed"], async (greeting) => {
    const { url, token } = JSON.parse(greeting);
    expect((await fetch(`${url}/v1/models`, { headers: { authorization: `Bearer ${token}` } })).status).toBe(200);
  });
  expect(loaded).toEqual([]);
});

test.each([
  ["acp", "@agentclientprotocol/sdk"],
  ["mcp", "@modelcontextprotocol/server"],
])("%s loads %s and zod, and not the other protocol's package", async (command, own) => {
  expect(await findLoaded([command])).toEqual([own, "zod"]);
});
