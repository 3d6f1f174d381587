/** Installing, signing in and ending, in real OpenCode with the compiled binary and the stand-in. */
import { describe, expect, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { binary, cursorx } from "../support/binary.ts";
import { type OpenCode, openCode } from "../support/opencode-host.ts";
import { proxyProcess } from "../support/proxy-process.ts";
import { type Model, type StandIn, standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

const sayKey: Model = (turn) => turn.say(`I am ${turn.apiKey?.replace("key_", "")}`);

async function nothingIsLeft(host: OpenCode, cli: StandIn): Promise<void> {
  await until(async () => cli.living().length === 0 && (await host.proxies()).length === 0);
}

describe.each([1, 2] as const)("OpenCode %d", (major) => {
  test("holds a conversation on a plain provider config, first without the plugin and then beside it", async () => {
    await using cli = standIn({
      model: (turn) => turn.say(turn.context.length === 1 ? "Noted." : /heron/.exec(JSON.stringify(turn.context))![0]),
    });
    await using proxy = await proxyProcess(cli.env, cli.workspace);
    const options = { baseURL: proxy.baseURL, apiKey: "{file:~/.local/state/cursorx/proxy-token}" };
    const cursor = { npm: "@ai-sdk/openai-compatible", options, models: { auto: {} } };
    await using host = await openCode(major, cli, { install: false, config: { provider: { cursor } } });

    const { session, text } = await host.run("The password is heron.", { title: "Password" });
    await cursorx(["install", "opencode"], host);
    expect([text, (await host.run("What is it?", { session })).text]).toEqual(["Noted.", "heron"]);
    expect(cli.turns[1]!.sessionId).toBe(cli.turns[0]!.sessionId);
    expect(cli.turns[1]!.prompt).not.toContain("heron");
    expect(proxy.output().match(/completions 200/g)).toHaveLength(2);
  });

  test("`run` signs in with CURSOR_API_KEY, keeps it from an HTTP_PROXY, obeys a refusal and leaves nothing running", async () => {
    const relayed: string[] = [];
    const note = ({ url }: Request) => (relayed.push(url), new Response(null, { status: 403 }));
    using relay = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: note });
    const shell = major === 1 ? "bash" : "shell";
    await using cli = standIn({
      model: (turn) => turn.mcp(shell, { command: "touch made.txt" }),
      quirks: { signedOut: true },
    });
    await using host = await openCode(major, cli, {
      config: { permission: { bash: "ask" } },
      env: { CURSOR_API_KEY: "key_env", HTTP_PROXY: relay.url.origin },
    });
    expect((await host.run("Make it")).tools).toEqual([`${shell}: error`]);
    expect([cli.turns[0]!.apiKey, readdirSync(cli.workspace)]).toEqual(["key_env", []]);
    expect(relayed.filter((url) => /\/(v1|cursorx)\//.test(url))).toEqual([]);
    expect(cli.processes.flatMap(({ argv }) => argv).join()).not.toContain("key_env");
    await nothingIsLeft(host, cli);
  });

  test("with `tools: cursor`, Cursor works by itself, `ask` means no, and a failure repeats nothing", async () => {
    await using cli = standIn({
      async model(turn) {
        const drop = () => turn.fail("Error: ConnectError: [unavailable] read ECONNRESET");
        if (turn !== cli.turns[0]) return drop();
        await turn.write("a.txt", "x");
        await turn.say(String((await turn.shell("touch asked.txt")).ok));
        await turn.mcp(major === 1 ? "todowrite" : "execute", major === 1 ? { todos: [] } : { code: "return 1" });
        await turn.write("b.txt", "x");
        await drop();
      },
    });
    await using host = await openCode(major, cli, { env: { CURSORX_TOOLS: "cursor" } });
    const { text, tools, errors } = await host.run("Go");

    expect([text, tools]).toEqual(["false", [major === 1 ? "todowrite: completed" : "execute: completed"]]);
    // cursorx goes on three times, and OpenCode adds no try of its own.
    expect([errors.length, cli.turns.length]).toEqual([1, 4]);
    expect(cli.turns[0]!.tools.filter(({ name }) => /^(bash|shell|read|edit|write)$/.test(name))).toEqual([]);
    expect(readdirSync(cli.workspace).sort()).toEqual(["a.txt", "b.txt"]);
  });

  test("starts no process for cached models, says when a request waits for one, and leaves none when it is killed", async () => {
    const finish = Promise.withResolvers<void>();
    await using cli = standIn({
      model: (turn) => (cli.turns.length === 1 ? finish.promise.then(() => turn.say("Done")) : turn.stall()),
    });
    await using host = await openCode(major, cli, { env: { CURSORX_MAX_AGENTS: "1" } });
    cli.processes.length = 0;
    const server = await host.serve();
    await until(async () => (await host.models()).includes("gpt-5.5"), 60_000);
    expect([cli.processes, await host.proxies()]).toEqual([[], []]);

    const first = host.run("First");
    await until(() => cli.turns.length === 1, 60_000);
    await using events = await host.events();
    // OpenCode is killed before it answers.
    host.run("Second").catch(() => {});
    await until(() => events.text().includes("maxAgents"), 60_000);
    finish.resolve();
    expect((await first).text).toBe("Done");

    await until(() => cli.turns.length === 2, 60_000);
    expect(await host.proxies()).toHaveLength(1);
    server.kill("SIGKILL");
    await nothingIsLeft(host, cli);
  });

  test("tells a signed-out user so once, then follows each key that is connected, with its models", async () => {
    const accounts = { key_a: ["default", "gpt-5.5"], key_b: ["default", "grok-4.7"] };
    await using cli = standIn({ model: sayKey, quirks: { signedOut: true, accounts } });
    await using host = await openCode(major, cli, { config: { provider: { cursor: { name: "My Cursor" } } } });
    await host.serve();
    const { errors } = await host.run("Who?");
    expect(errors).toHaveLength(1);
    expect(errors[0]).toContain("cursorx login");
    expect(await host.models()).toContain("composer-2.5");

    const cwd = join(cli.root, "second");
    mkdirSync(cwd);
    for (const [key, [, family]] of Object.entries(accounts)) {
      await host.connect(key);
      const families = async () => [...new Set((await host.models()).map((id) => id.replace(/@.*/, "")))].join();
      await until(async () => (await families()) === `auto,${family}`, 60_000);
      expect((await host.run("Who?", { model: family })).text).toBe(`I am ${key.replace("key_", "")}`);
      expect((await host.run("Who?", { cwd })).text).toBe(`I am ${key.replace("key_", "")}`);
    }
  });

  test("starts, with another plugin, while the Cursor CLI hangs", async () => {
    await using cli = standIn({ quirks: { signedOut: true } });
    await using host = await openCode(major, cli);
    const mark = join(cli.root, "loaded");
    const load = `async () => { (await import("node:fs")).writeFileSync(${JSON.stringify(mark)}, ""); return {}; }`;
    const other = `const load = ${load}; export default { id: "other", server: load, setup: async () => void (await load()) };`;
    writeFileSync(join(host.configFolder, "plugins/other.js"), other);
    cli.quirks = { hangsOn: "start" };

    await host.serve();
    await until(async () => (await host.models()).includes("auto") && cli.living().length > 0, 60_000);
    expect(await Bun.file(mark).exists()).toBe(true);
  });

  test("says what to do when cursorx has moved, and when the Cursor CLI is missing", async () => {
    await using cli = standIn();
    await using host = await openCode(major, cli, { env: { CURSOR_AGENT_PATH: "" } });
    const copy = join(cli.root, "cursorx");
    const plugin = join(host.configFolder, "plugins/cursorx.js");
    writeFileSync(plugin, readFileSync(plugin, "utf8").replace(await binary(), copy));
    await host.serve();
    expect((await host.run("Hello")).errors).toEqual([
      `Cannot start ${copy}, which may have moved. Run \`cursorx install opencode\` again.`,
    ]);

    symlinkSync(await binary(), copy);
    expect((await host.run("Hello")).errors).toMatchObject([expect.stringContaining("Cursor CLI")]);
  });
});
