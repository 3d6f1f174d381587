import { describe, expect, test } from "bun:test";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cursorx } from "../support/binary.ts";
import { installInPi, PI, PiHost, type PiVersion, runPi } from "../support/pi-host.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

interface Listed {
  provider: string;
  id: string;
}

async function modelsIn(pi: PiHost) {
  const { models } = await pi.command<{ models: Listed[] }>("get_available_models");
  return models.filter(({ provider }) => provider === "cursor");
}

describe.each<PiVersion>([PI, "pi-0.73", "pi-0.53"])("%s chooses", (version) => {
  const sonnet = { id: "claude-sonnet-4-6", options: { thinking: "true" } };

  test("an older id, at its start and later", async () => {
    await using cli = standIn();
    await installInPi(cli);
    const printed = await runPi(version, cli, { args: ["--model", "cursor/sonnet-4.6-thinking", "-p", "Hi"] });
    expect(printed).toEqual({ stdout: "You said: Hi\n", stderr: "", exitCode: 0 });

    await using pi = new PiHost(version, cli);
    await pi.command("set_model", { provider: "cursor", modelId: "sonnet-4.6" });
    await pi.prompt("Hi");
    expect(cli.turns.map(({ model }) => model)).toMatchObject([sonnet, { ...sonnet, options: { thinking: "false" } }]);
  });

  test.each([
    [
      { defaultProvider: "cursor", defaultModel: "gpt-5.3-codex-low-fast" },
      { id: "gpt-5.3-codex", options: { reasoning: "low", fast: "true" } },
    ],
    [{ enabledModels: ["opus"] }, { id: "claude-opus-5-5", options: { fast: "false", context: "300k" } }],
  ])("what its settings name: %j", async (settings, model) => {
    await using cli = standIn();
    await installInPi(cli);
    await runPi(version, cli, { settings, args: ["-p", "Hi"] });
    expect(cli.turns).toMatchObject([{ model }]);
  });
});

describe.each<PiVersion>([PI, "pi-0.73"])("%s", (version) => {
  test("lists the account's models, and applies level, tier and size", async () => {
    await using cli = standIn();
    await installInPi(cli);
    await using pi = new PiHost(version, cli);
    const models = await modelsIn(pi);
    expect(models.find(({ id }) => id === "gpt-5.5")).toMatchObject({
      contextWindow: 272_000,
      input: ["text", "image"],
    });

    for (const [modelId, level, id, options] of [
      ["composer-2.5", "off", "composer-2.5", { fast: "false" }],
      ["composer-2.5-fast", "off", "composer-2.5", { fast: "true" }],
      ["gpt-5.5@1m", "xhigh", "gpt-5.5", { reasoning: "extra-high", context: "1m", fast: "false" }],
      ["claude-sonnet-4-6", "off", "claude-sonnet-4-6", { thinking: "false" }],
      ["claude-sonnet-4-6", "high", "claude-sonnet-4-6", { thinking: "true", effort: "high" }],
    ] as const) {
      await pi.command("set_model", { provider: "cursor", modelId });
      await pi.command("set_thinking_level", { level });
      await pi.prompt("Hello");
      expect(cli.turns.at(-1)!.model).toMatchObject({ id, options });
    }
    expect(new Set(cli.turns.map(({ sessionId }) => sessionId)).size).toBe(1);
  });

  test("a partial --model never lands on Fast, which stays on offer through /reload and a new session", async () => {
    await using cli = standIn();
    await installInPi(cli, {
      reload: `export default (pi) => pi.registerCommand("again", { handler: (_, ctx) => ctx.reload() });`,
    });
    await using pi = new PiHost(version, cli, { args: ["--model", "cursor/opus"] });
    for (const [type, fields] of [["get_state"], ["prompt", { message: "/again" }], ["new_session"]] as const) {
      await pi.command(type, fields);
      expect((await pi.prompt("!say Hi")).text).toBe("Hi");
      expect(cli.turns.at(-1)!.model).toMatchObject({
        id: "claude-opus-5-5",
        options: { fast: "false", context: "300k" },
      });
      expect((await modelsIn(pi)).map(({ id }) => id)).toContain("claude-opus-5-5-fast");
    }
    await until(() => cli.turns.slice(0, -1).every(({ pid }) => !cli.living().includes(pid)));
  });

  test("finds the models in the background when their cache is damaged", async () => {
    await using cli = standIn();
    await installInPi(cli);
    writeFileSync(join(cli.home, ".cache/cursorx/models.json"), '{"models":[{');
    await using pi = new PiHost(version, cli);
    await until(async () => (await modelsIn(pi)).some(({ id }) => id === "gpt-5.5"));
  });

  test("loads from --path and from the project, beside the global copy, and is gone after uninstall", async () => {
    await using cli = standIn();
    const run = (...args: string[]) => cursorx(args, { env: cli.env, cwd: cli.workspace });
    const trusting = version === PI ? ["--approve"] : [];
    const answer = async (...args: string[]) => {
      const { stdout } = await runPi(version, cli, {
        args: [...trusting, ...args, "-p", "Go\n!say Done"],
      });
      return stdout;
    };
    expect(await answer("-e", (await run("pi-shim", "--path")).stdout.trim())).toEndWith("Done\n");
    await run("install", "pi", "--local");
    expect(await answer()).toEndWith("Done\n");
    await run("install", "pi");
    expect(await answer()).toEndWith("Done\n");
    await Promise.all([run("uninstall", "pi", "--local"), run("uninstall", "pi")]);
    expect(await answer()).toBe("");
  });

  test("with no cached list, runs the model and the level that were named, or fails, and never another", async () => {
    await using cli = standIn();
    await installInPi(cli);
    const run = (options) => {
      rmSync(join(cli.home, ".cache/cursorx"), { recursive: true, force: true });
      return runPi(version, cli, { ...options, args: [...(options.args ?? []), "-p", "Hi"] });
    };
    await run({ settings: { defaultProvider: "cursor", defaultModel: "claude-opus-5-5" } });
    await run({ args: ["--model", "cursor/gpt-5.5", "--thinking", "high"] });
    await run({ settings: {}, args: ["--continue"] });
    const gpt = { id: "gpt-5.5", options: { reasoning: "high" } };
    expect(cli.turns.map(({ model }) => model)).toMatchObject([{ id: "claude-opus-5-5" }, gpt, gpt]);

    const lacking = await run({ settings: { defaultProvider: "cursor", defaultModel: "claude-opus-9" } });
    expect(lacking).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('no model "claude-opus-9"') });
    expect(cli.turns).toHaveLength(3);
  });
});

test("works with a key alone, and refuses a model that the account lacks", async () => {
  await using cli = standIn({ quirks: { signedOut: true } });
  await installInPi(cli);
  const env = { CURSOR_API_KEY: "key_of_ada" };
  const unlisted = await runPi(PI, cli, { env, args: ["--model", "cursor/sonnet-4.6-thinking", "-p", "Hi"] });
  expect(unlisted.stdout).toBe("You said: Hi\n");
  expect(cli.turns).toMatchObject([
    { apiKey: "key_of_ada", model: { id: "claude-sonnet-4-6", options: { thinking: "true" } } },
  ]);

  const args = ["--model", "cursor/composr-2.5", "-p", "Hi"];
  const lacking = await runPi(PI, cli, { env, args });
  expect(lacking.exitCode).toBe(1);
  expect(lacking.stderr).toContain("composer-2.5");

  await runPi(PI, cli, { args: ["--api-key", "key_of_bob", "-p", "Hi"] });
  expect(cli.turns[1]!.apiKey).toBe("key_of_bob");
});

test("/cursor-login shows the link and brings the account's models; /cursor-logout signs out", async () => {
  await using cli = standIn({ quirks: { signedOut: true } });
  await installInPi(cli);
  await using pi = new PiHost(PI, cli);
  const run = async (command: string, report: RegExp) => {
    const from = pi.notices.length;
    await pi.command("prompt", { message: command });
    await until(() => report.test(pi.notices.slice(from).join("\n")));
  };
  expect((await pi.prompt("Hello")).last.errorMessage).toContain("/cursor-login");
  await run("/cursor-status", /not signed in/);
  expect((await modelsIn(pi)).map(({ id }) => id)).not.toContain("gpt-5.5");

  await run("/cursor-login", /https:\/\/.*Signed in/s);
  await run("/cursor-status", /Signed in as user@example.com/);
  expect((await modelsIn(pi)).map(({ id }) => id)).toContain("gpt-5.5");
  expect((await pi.prompt("!say Hello")).text).toBe("Hello");

  await run("/cursor-logout", /Signed out/);
  expect((await pi.prompt("Hello")).last.errorMessage).toContain("/cursor-login");
});

test("renews a list that has gone stale, once Cursor has been used", async () => {
  await using cli = standIn({ quirks: { accounts: { "*": ["default"] } } });
  await installInPi(cli);
  const cache = Bun.file(join(cli.home, ".cache/cursorx/models-login.json"));
  await cache.write(JSON.stringify({ ...(await cache.json()), savedAt: 0 }));
  cli.quirks = {};
  await using pi = new PiHost(PI, cli);
  expect(await modelsIn(pi)).toHaveLength(1);
  await pi.prompt("Hello");
  await until(async () => (await modelsIn(pi)).some(({ id }) => id === "gpt-5.5"));
});

test("with no cached list, a pattern, a bare name or a default behind an untrusted project's is not swapped for Auto", async () => {
  await using cli = standIn();
  await installInPi(cli);
  await Bun.write(join(cli.workspace, ".pi/settings.json"), '{"defaultModel": "grok-4.7"}');
  for (const [settings, model] of [
    [{ enabledModels: ["cursor/gpt-5.5*"] }, { id: "gpt-5.5" }],
    [{ enabledModels: ["gpt-5.5:high"] }, { id: "gpt-5.5", options: { reasoning: "high" } }],
    [{ defaultModel: "claude-opus-5-5" }, { id: "claude-opus-5-5" }],
    [{ defaultProvider: "cursor", defaultModel: "claude-opus-5-5" }, { id: "claude-opus-5-5" }],
    [{ enabledModels: ["cursor/*", "gpt-5.5"] }, { id: "default" }],
  ]) {
    rmSync(join(cli.home, ".cache/cursorx"), { recursive: true, force: true });
    await runPi(PI, cli, { settings, args: ["-p", "Hi"] });
    expect(cli.turns.splice(0).map((turn) => turn.model)).toMatchObject([model]);
  }
});

test("Auto that an extension chooses as Pi starts is not swapped for the default", async () => {
  await using cli = standIn();
  await installInPi(cli, {
    auto: `export default (pi) => pi.on("session_start", (_, ctx) => pi.setModel(ctx.modelRegistry.find("cursor", "auto")));`,
  });
  await runPi(PI, cli, { settings: { defaultProvider: "cursor", defaultModel: "gpt-5.5" }, args: ["-p", "Hi"] });
  expect(cli.turns.map(({ model }) => model.id)).toEqual(["default"]);
});
