import { expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { binary } from "../support/binary.ts";
import { driven, runs, say } from "../support/driven.ts";
import { until } from "../support/waiting.ts";

test.each([
  ["a normal exit", undefined],
  ["Ctrl-C", "SIGINT"],
  ["a SIGKILL", "SIGKILL"],
])("after %s of the binary, neither the CLI nor its command is left", async (_, signal) => {
  await using run = driven({ model: (turn) => turn.shell(`echo $$ > pid; ${signal ? "sleep 60" : ""}`) });
  const config = run.put("home/.cursor/cli-config.json", '{"approvalMode":"unrestricted"}');
  const cursorx = Bun.spawn([await binary(), "repl", "-p", "--model", "gpt-5.5-high"], {
    cwd: run.cli.workspace,
    env: { ...run.cli.env, CURSOR_API_KEY: "key_0123456789" },
    stdio: [Buffer.from("A private prompt"), "ignore", "ignore"],
  });
  const command = await until(() =>
    Bun.file(`${run.cli.workspace}/pid`)
      .text()
      .then(Number, () => 0),
  );
  if (signal) cursorx.kill(signal);
  await cursorx.exited;

  const pids = [command, ...run.cli.processes.map(({ pid }) => pid)];
  await until(async () => !(await Promise.all(pids.map(runs))).includes(true));
  expect(run.cli.turns[0]).toMatchObject({ prompt: "A private prompt", apiKey: "key_0123456789" });
  expect(JSON.stringify(run.cli.processes.map(({ argv }) => argv))).not.toMatch(/private prompt|key_/);
  expect(readFileSync(config, "utf8")).toBe('{"approvalMode":"unrestricted"}');
});

test.each(["acp", "print"])("on %s a command in the background ends with its session", async (backend) => {
  const model = (turn) => turn.background("sleep 60").then(() => turn.stall());
  await using run = driven({ backend, model });
  const session = await run.open();
  const turn = say(session);
  const [group] = await until(() => run.cli.commands().length > 0 && run.cli.commands());
  await Promise.all([session.close(), turn]);
  expect(await runs(group)).toBe(false);
});

test.each(["exit", "SIGKILL"])("nothing of an ephemeral session is on disk after an %s", async (ending) => {
  await using run = driven();
  const script = `import { createCursor } from ${JSON.stringify(join(import.meta.dir, "../../src/cursor/cursor.ts"))};
    const wanted = { cwd: ".", model: { id: "auto" }, policy: { fenced: [] }, ephemeral: true };
    const session = await createCursor({ env: process.env }).open(wanted);
    await Array.fromAsync(session.prompt([{ type: "text", text: "Private" }]));
    ${ending === "exit" ? "await session.close()" : 'process.kill(process.pid, "SIGKILL")'}`;
  await Bun.spawn([process.execPath, "-e", script], { cwd: run.cli.workspace, env: run.cli.env }).exited;

  expect(run.cli.turns[0].prompt).toBe("Private");
  if (ending !== "exit") await until(() => run.profiles().length === 0);
  expect([run.profiles(), existsSync(join(run.cli.home, ".cursor"))]).toEqual([[], false]);
});
