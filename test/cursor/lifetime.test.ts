import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { binary } from "../support/binary.ts";
import { driven, runs } from "../support/driven.ts";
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
