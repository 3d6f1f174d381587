/** What surrounds a turn in the real Codex. */
import { expect, test } from "bun:test";
import { join } from "node:path";
import { readLines } from "../../src/wire/lines.ts";
import { binary, cursorx } from "../support/binary.ts";
import { hostCommand } from "../support/pinned-hosts.ts";
import { KEY } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";
import { launched, writeHomeFile } from "./launched-host.ts";
import { numberedAnswers, readHomeFile, resumeArguments, Tui } from "./run-tui.ts";

const CONFIG = ".codex/config.toml";
const EXEC = ["exec", "--skip-git-repo-check"];

function codex(own = 'model = "theirs" # mine\nmodel_reasoning_effort = "low"\n', options = {}) {
  const box = launched({ name: "codex" }, options);
  const { cli } = box;
  cli.model = numberedAnswers(cli);
  const config = `${own}check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
[projects.${JSON.stringify(cli.workspace)}]
trust_level = "trusted"
`;
  writeHomeFile(cli, CONFIG, config);
  return {
    ...box,
    config,
    open: (args, model) => Tui.open(cli, args, `${model} · `),
    run: (...args) => cursorx(["run", ...args], { env: cli.env, cwd: cli.workspace }),
    chosen: () =>
      Bun.file(join(cli.home, ".local/state/cursorx/run/codex.json"))
        .json()
        .then(
          ({ chosen }) => chosen,
          () => undefined,
        ),
  };
}

/** Goes from Auto to the row below, and takes the effort below Cursor's default. */
async function chooseGrok(tui, beforeSaving = () => {}) {
  await tui.enter("/model", "Select Model");
  await tui.press(KEY.down, "› 2. grok-4.7");
  await tui.press("\r", "High (default)");
  await tui.press(KEY.up, "› 2. Medium");
  beforeSaving();
  await tui.press("\r", "Model changed");
}

const GROK = { id: "grok-4.7", options: { reasoning_effort: "medium" } };

test("a choice in /model never reaches config.toml, and the next run starts with it", async () => {
  await using box = codex();
  await using tui = await box.open(["codex"], "auto low");
  await chooseGrok(tui);
  expect(await tui.ask("Hello")).toMatchObject(GROK);
  await tui.quit();
  expect(readHomeFile(box.cli, CONFIG)).toBe(box.config);

  await box.run("codex", ...EXEC, "Hello");
  expect(box.cli.turns.at(-1).model).toMatchObject(GROK);
  writeHomeFile(box.cli, ".config/cursorx/config.json", '{"model":"gpt-5.5"}');
  await box.run("codex", ...EXEC, "Hello");
  expect(box.cli.turns.at(-1).model.id).toBe("gpt-5.5");
});

test("a choice in the user's own profile is put back, although cursorx and Codex are killed", async () => {
  await using box = codex();
  const [path, profile] = [".codex/work.config.toml", 'model = "work" # mine\n'];
  writeHomeFile(box.cli, path, profile);
  {
    await using tui = await box.open(["codex", "-p", "work"], "auto low");
    await chooseGrok(tui, () => tui.child.kill("SIGSTOP"));
    await until(() => readHomeFile(box.cli, path).includes("grok"));
  }

  expect(await until(box.chosen)).toMatchObject({ model: "grok-4.7" });
  expect(readHomeFile(box.cli, path)).toStartWith(profile);
  expect(readHomeFile(box.cli, path)).not.toContain("effort");
});

test("a chat keeps its model and effort, however it is resumed, unless -m is given", async () => {
  await using box = codex();
  const opus = { id: "claude-opus-5-5", options: { effort: "high" } };
  await using first = await box.open(["codex", "-m", "claude-opus-5-5-high"], "claude-opus-5-5 high");
  expect(await first.ask("Remember the heron")).toMatchObject(opus);
  const farewell = await first.quit();
  expect(farewell[0]).toStartWith("This run spent on Cursor: 1 prompt,");

  await using picked = await Tui.open(box.cli, ["codex", "resume"], "Remember the heron");
  await picked.press("\r", "auto low · ");
  expect(await picked.ask("Go on")).toMatchObject(opus);
  await picked.quit();

  await using printed = await box.open(resumeArguments(farewell), "claude-opus-5-5 high");
  expect(await printed.ask("Go on")).toMatchObject(opus);
  await printed.quit();
  expect(box.sessions()).toBe(1);

  await box.run("codex", "-m", "gpt-5.5", ...EXEC, "Another chat");
  await using last = await box.open(["codex", "resume", "--last"], "claude-opus-5-5 high");
  await box.run("codex", ...EXEC, "resume", "--last", "More");
  await box.run("codex", ...EXEC, "resume", "--last", "-m", "composer-2.5", "More");
  expect(box.cli.turns.slice(-2).map(({ model }) => model.id)).toEqual(["gpt-5.5", "composer-2.5"]);
  expect(last.child.exitCode).toBeNull();
});

test("a larger model_context_window of the user's gives way to the model's own", async () => {
  await using box = codex("model_context_window = 1000000\n");
  await box.run("codex", "-m", "gpt-5.5", ...EXEC, "Hello");

  const [rollout] = new Bun.Glob("sessions/**/*.jsonl").scanSync({ cwd: join(box.cli.home, ".codex"), absolute: true });
  // Codex counts 95% of a window as usable.
  expect(await Bun.file(rollout).text()).toContain(`"model_context_window":${272_000 * 0.95}`);
});

test("an editor's choice of model is taken out of what it asks the app server to save", async () => {
  await using box = codex();
  const { env, workspace: cwd } = box.cli;
  await using server = Bun.spawn([await binary(), "run", hostCommand("codex")[0], "app-server"], {
    env,
    cwd,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const replies = [];
  const reading = (async () => {
    for await (const lines of readLines(server.stdout)) replies.push(...lines.map((line) => JSON.parse(line)));
  })();
  const call = async (method, params) => {
    const id = crypto.randomUUID();
    await server.stdin.write(`${JSON.stringify({ id, method, params })}\n`);
    expect(await until(() => replies.find((reply) => reply.id === id), 60_000)).not.toHaveProperty("error");
  };
  const edit = (keyPath, value) => ({ keyPath, value, mergeStrategy: "replace" });

  await call("initialize", { clientInfo: { name: "editor", version: "1" } });
  await call("config/value/write", edit("model", "composer-2.5"));
  const edits = [edit("model", "gpt-5.5"), edit("model_reasoning_effort", "high"), edit("model_verbosity", "low")];
  await call("config/batchWrite", { edits });
  await server.stdin.end();

  expect(await Promise.all([server.exited, reading])).toEqual([0, undefined]);
  expect(Bun.TOML.parse(readHomeFile(box.cli, CONFIG))).toEqual({
    ...Bun.TOML.parse(box.config),
    model_verbosity: "low",
  });
  expect(await box.chosen()).toMatchObject({ model: "gpt-5.5" });
});

test("--version and `mcp list` need no login", async () => {
  await using box = codex("", { quirks: { signedOut: true } });

  expect((await box.run("codex", "--version")).stdout).toStartWith("codex-cli ");
  expect((await box.run("codex", "mcp", "list")).stdout).toContain("No MCP servers");
  expect(box.cli.processes).toEqual([]);
});
