import { describe, expect, test } from "bun:test";
import { dirname, join } from "node:path";
import { ROOT } from "../scripts/compile.ts";
import { hostFilePath, readInstallation } from "../src/setup/host-files.ts";
import { binary, execute } from "./support/binary.ts";
import { PLANTED, plantBunConfig } from "./support/planted-config.ts";
import { sandbox } from "./support/sandbox.ts";
import { standIn } from "./support/stand-in/stand-in.ts";

const MAIN = join(ROOT, "src/main.ts");
const inside = ({ env, workspace }) => ({ cwd: workspace, env: { ...env, PATH: `${dirname(bun())}:${env.PATH}` } });
const bun = () => join(ROOT, "node_modules/.bin/bun");

describe.each([
  ["the binary", binary],
  ["the source", () => MAIN],
])("%s ignores a workspace's .env, bunfig.toml and tsconfig.json", (_, program) => {
  test("in a turn", async () => {
    await using cli = standIn();
    const hasRun = plantBunConfig(cli.workspace);

    const outcome = await execute([await program(), "repl", "-p", "hello"], inside(cli));

    expect(outcome).toMatchObject({ stdout: "You said: hello\n", exitCode: 0 });
    expect(hasRun()).toBe(false);
  });

  test.each(["pi", "opencode"])("in the file that it writes for %s, and when that starts it", async (host) => {
    await using cli = standIn();
    const hasRun = plantBunConfig(cli.workspace);
    const file = hostFilePath(host, cli.env);

    await execute([await program(), "install", host], inside(cli));
    const { command } = await readInstallation(file);
    const outcome = await execute([...command, "repl", "-p", "hello"], { env: cli.env, cwd: cli.workspace });

    expect(await Bun.file(file).text()).not.toContain(PLANTED);
    expect(outcome).toMatchObject({ stdout: "You said: hello\n", exitCode: 0 });
    expect(hasRun()).toBe(false);
  });
});

test.each([
  [".env", ["--config=/dev/null", "--tsconfig-override=/dev/null"], false],
  ["bunfig.toml", ["--no-env-file", "--tsconfig-override=/dev/null"], true],
  ["tsconfig.json", ["--no-env-file", "--config=/dev/null"], true],
])("the planted %s does take effect without its flag", async (_, flags, runsCode) => {
  using box = sandbox();
  const hasRun = plantBunConfig(box.workspace);

  const { stderr } = await execute([bun(), ...flags, MAIN, "repl", "-p", "hello"], inside(box));

  expect([hasRun(), stderr.includes("from-the-workspace")]).toEqual([runsCode, !runsCode]);
});
