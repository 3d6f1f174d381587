/** The journal, `ps`, `stop` and the budgets, as a user of real Pi and real OpenCode meets them. */
import { describe, expect, test } from "bun:test";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { settingsFile } from "../../src/core/settings.ts";
import { cursorx } from "../support/binary.ts";
import { openCode } from "../support/opencode-host.ts";
import { installInPi, PiHost } from "../support/pi-host.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

/** Each gives `send`, which continues one conversation and resolves to its answer or its error. */
async function pi(cli) {
  await installInPi(cli);
  const host = new PiHost("pi-1.10", cli);
  const send = async (message) => {
    const { text, last } = await host.prompt(message);
    return last.errorMessage?.replaceAll("\u2060", "") ?? text;
  };
  return Object.assign(host, { send });
}

const opencode = (major) => async (cli) => {
  const host = await openCode(major, cli);
  await host.serve();
  let session;
  const send = async (message) => {
    const run = await host.run(message, { session });
    session = run.session;
    return run.errors.join() || run.text;
  };
  return Object.assign(host, { send });
};

describe.each([
  ["Pi", "pi", "bash", pi],
  ["OpenCode 1", "opencode", "bash", opencode(1)],
  ["OpenCode 2", "opencode", "shell", opencode(2)],
])("in %s", (_, name, shell, start) => {
  test("a task can be seen and stopped, and each budget halts a loop for good", async () => {
    await using cli = standIn();
    await using host = await start(cli);
    const run = async (...args) => (await cursorx([...args, "--json"], cli)).stdout;
    const errors = async () =>
      (await run("logs"))
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line).error);
    const configure = (settings) => {
      mkdirSync(dirname(settingsFile(cli.env)), { recursive: true });
      writeFileSync(settingsFile(cli.env), JSON.stringify(settings));
    };

    cli.model = (turn) => turn.stall();
    const hanging = host.send("Hang");
    const { pid } = await until(() => cli.turns[0], 90_000);
    const entry = JSON.parse(await run("ps")).find(({ state }) => state === "answering");
    expect(entry).toMatchObject({ host: name, cwd: cli.workspace, pid });
    await run("stop", entry.id);
    expect(await hanging).toContain("cursorx stop");

    configure({ maxToolCalls: 3 });
    cli.model = async (turn) => {
      for (let round = 0; ; round++) await turn.mcp(shell, { command: `echo ${round} >> log`, description: "Count" });
    };
    expect(await host.send("Loop")).toContain("maxToolCalls");
    expect(readFileSync(join(cli.workspace, "log"), "utf8")).toBe("0\n1\n2\n");

    configure({ maxPromptsPerHour: 2 });
    cli.model = (turn) => turn.say("Done");
    expect(await host.send("Once more")).toContain("maxPromptsPerHour");

    configure({});
    expect(await host.send("Go on")).toBe("Done");
    expect(await errors()).toEqual(["stopped", "budget", "budget", undefined]);
    expect(JSON.parse(await run("usage")).at(-1)).toMatchObject({ host: name, prompts: 3, failures: 3 });
  });
});
