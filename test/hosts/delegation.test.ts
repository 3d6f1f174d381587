/**
 * The real Claude Code and Codex delegate through `cursorx mcp`. One stand-in plays both parts: the host's scripted model,
 * behind `cursorx run`, and the Cursor that does the work.
 */
import { describe, expect, test } from "bun:test";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { commitFiles, listSessions, writeFiles } from "../mcp/mcp-client.ts";
import { binary, cursorx, execute } from "../support/binary.ts";
import { until } from "../support/waiting.ts";
import { launched } from "./launched-host.ts";
import { CLAUDE_OFFLINE, CODEX_OFFLINE } from "./offline.ts";

const CLAUDE = {
  ...CLAUDE_OFFLINE,
  ask: () => ["-p", "Go", "--allowedTools", "mcp__cursor"],
};
const CODEX_SERVER = 'default_tools_approval_mode = "approve"\nrequired = true\nenv_vars = ["CURSOR_AGENT_PATH"]\n';
const CODEX = {
  name: "codex",
  ask: (sandbox = "workspace-write") => [...CODEX_OFFLINE, "exec", "-s", sandbox, "Go"],
};

/** Registers the server as the manual says. `script` plays the host's model, and `worker` the model that it delegates to. */
async function delegating(host, flags, script, worker) {
  const box = launched(host, {
    async model(turn) {
      if (turn.tools.length === 0) return worker(turn);
      await script(async (tool, input) => {
        const { text } = await turn.mcp(`mcp__cursor__${tool}`, input);
        return JSON.parse(text.slice(text.indexOf("{"), text.lastIndexOf("}") + 1));
      });
      await turn.say("All done.");
    },
  });
  const { env, workspace: cwd } = box.cli;
  commitFiles(box.cli, { "a.txt": "old\n", "secret.txt": "#secret\n" });
  const add = [host.name, "mcp", "add", "cursor", "--", await binary(), "mcp", ...flags];
  expect(await execute(add, { env, cwd })).toMatchObject({ exitCode: 0 });
  if (host === CODEX) appendFileSync(join(box.cli.home, ".codex/config.toml"), CODEX_SERVER);
  return box;
}

describe.each([CLAUDE, CODEX])("$name", (host) => {
  test("asks two models, has a change reviewed, delegates in a worktree, waits, applies, and meets a spent plan", async () => {
    const finding = { file: "a.txt", line: 1, severity: "high", message: "Wrong" };
    const returned = Promise.withResolvers();
    const seen = {};
    await using box = await delegating(
      host,
      ["--wait", "2"],
      async (call) => {
        const finish = async (task) =>
          task.state === "running" ? finish((await call("wait", { session: task.session })).tasks[0]) : task;
        const run = async (tool, input) => {
          const tasks = [];
          for (const task of (await call(tool, input)).tasks) tasks.push(await finish(task));
          return tasks;
        };
        seen.asked = await run("ask", { prompt: "#who", models: ["composer-2.5", "gpt-5.5"] });
        seen.reviewed = await run("review", {});
        [seen.first] = (await call("delegate", { prompt: "#work", worktree: true })).tasks;
        returned.resolve();
        seen.delegated = await finish(seen.first);
        seen.wasThere = existsSync(join(box.cli.workspace, "b.txt"));
        seen.applied = (await call("apply", { session: seen.first.session })).tasks;
        seen.spent = await run("ask", { prompt: "#spent" });
      },
      async (turn) => {
        if (turn.prompt.includes("#who")) return turn.say(`I am ${turn.model.id}.`);
        if (turn.prompt.includes("+#changed")) return turn.say(JSON.stringify({ summary: "No.", findings: [finding] }));
        if (turn.prompt.includes("#spent")) return turn.fail("Upgrade your plan to continue");
        await returned.promise;
        await turn.write("b.txt", "new\n");
        await turn.shell("touch made");
        await turn.say("Written.");
      },
    );
    writeFiles(box.cli.workspace, { "a.txt": "#changed\n" });

    expect(await box.run(host.ask())).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("All done.") });
    expect(seen).toMatchObject({
      asked: [{ answer: "I am composer-2.5." }, { answer: "I am gpt-5.5." }],
      reviewed: [{ answer: "No.", findings: [finding] }],
      first: { state: "running" },
      delegated: { state: "completed", files: [{ path: "b.txt", added: 1 }], refused: ["Shell touch made"] },
      wasThere: false,
      applied: [{ applied: true }],
      spent: [{ state: "failed", error: { code: "quota", hint: expect.any(String) } }],
    });
    expect(readFileSync(join(box.cli.workspace, "b.txt"), "utf8")).toBe("new\n");

    const { checks } = JSON.parse((await cursorx(["doctor", "--json"], { ...box.cli, cwd: box.cli.workspace })).stdout);
    expect(checks.find(({ id }) => id === `${host.name}-mcp`)).toMatchObject({ status: "passed" });
  });

  test("exits during two tasks, of which `ask` ends and `delegate` runs on", async () => {
    const exited = Promise.withResolvers();
    let session;
    await using box = await delegating(
      host,
      ["--wait", "1"],
      async (call) => {
        await call("ask", { prompt: "Think" });
        [{ session }] = (await call("delegate", { prompt: "Work" })).tasks;
      },
      (turn) =>
        turn.mode === "ask"
          ? turn.stall()
          : exited.promise.then(() => turn.write("b.txt", "late")).then(() => turn.say("Written.")),
    );
    expect((await box.run(host.ask())).exitCode).toBe(0);
    exited.resolve();

    const { stdout } = await cursorx(["sessions", "wait", session], { env: box.cli.env, cwd: box.cli.workspace });
    expect(stdout).toBe("Written.\n");
    await until(async () => (await listSessions(box.cli)).some(({ state }) => state === "cancelled"));
  });
});

test("Claude Code's deny rules hold for what it delegates", async () => {
  let read;
  await using box = await delegating(
    CLAUDE,
    [],
    (call) => call("ask", { prompt: "Read" }),
    async (turn) => ((read = await turn.read("secret.txt")), turn.say("Tried.")),
  );
  writeFiles(box.cli.workspace, { ".claude/settings.json": '{"permissions":{"deny":["Read(./secret.txt)"]}}' });
  await box.run(CLAUDE.ask());
  expect(read.ok).toBe(false);
});

test("Codex cannot delegate from a read-only sandbox", async () => {
  let result;
  await using box = await delegating(CODEX, [], async (call) => (result = await call("delegate", { prompt: "Work" })));
  await box.run(CODEX.ask("read-only"));
  expect(result).toMatchObject({ tasks: [], error: { code: "refused" } });
});
