/** Real acpx, a headless ACP client, in front of the compiled `cursorx acp` and in front of the bare stand-in. */
import { expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { binary, cursorx, execute } from "../support/binary.ts";
import { hostCommand } from "../support/pinned-hosts.ts";
import { standIn } from "../support/stand-in/stand-in.ts";

const ours = async (...flags) => [await binary(), "acp", ...flags].join(" ");
const bare = (cli) => `${cli.path} acp`;
const acpx = (cli, agent, ...args) =>
  execute([...hostCommand("acpx"), "--agent", agent, ...args], { env: cli.env, cwd: cli.workspace });

test("a turn edits a file and runs an approved command, and is a saved session under acpx's name", async () => {
  await using cli = standIn();

  const { stdout, exitCode } = await acpx(
    cli,
    await ours(),
    "--approve-all",
    "--model",
    "composer-2.5",
    "exec",
    "!write a.txt one\n!shell cat a.txt",
  );

  expect([exitCode, readFileSync(join(cli.workspace, "a.txt"), "utf8")]).toEqual([0, "one\n"]);
  expect(stdout).toContain("shell gave: one");
  expect(cli.turns[0].model).toEqual({ id: "composer-2.5", options: { fast: "false" } });
  expect((await cursorx(["logs"], { env: cli.env })).stdout).toContain("acpx");
  expect((await cursorx(["-p", "-c", "Again"], { env: cli.env, cwd: cli.workspace })).stdout).toContain(
    "Earlier you said",
  );
});

test("a spent plan is a failure, unlike on the bare stand-in", async () => {
  await using cli = standIn();

  const [through, direct] = [
    await acpx(cli, await ours(), "exec", "!fail"),
    await acpx(cli, bare(cli), "exec", "!fail"),
  ];

  expect([through.exitCode, direct.exitCode]).toEqual([1, 0]);
  expect(through.stdout + through.stderr).toMatch(/Upgrade your plan.*dashboard/);
});

test("read-only writes nothing, unlike the bare stand-in with every request denied", async () => {
  await using cli = standIn();
  const write = (agent, name, ...flags) =>
    acpx(cli, agent, ...flags, `!write ${name} x`).then(() => existsSync(join(cli.workspace, name)));

  expect([
    await write(await ours("--read-only"), "flag.txt", "--approve-all", "exec"),
    await write(await ours(), "mode.txt", "--approve-all", "exec", "--config-option", "mode=read-only"),
    await write(bare(cli), "bare.txt", "--deny-all", "exec"),
  ]).toEqual([false, false, true]);
  expect(cli.turns).toHaveLength(3);
});
