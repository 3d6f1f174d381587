import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import OpenAI from "openai";
import { tokenFile } from "../../src/proxy/token.ts";
import { binary, cursorx } from "../support/binary.ts";
import { type ProxyProcess, proxyProcess } from "../support/proxy-process.ts";
import { sandbox } from "../support/sandbox.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

const clientOf = ({ baseURL, token }: ProxyProcess) => new OpenAI({ baseURL, apiKey: token, maxRetries: 0 });
const user = (content: string) => ({ role: "user" as const, content });

describe("the openai client", () => {
  test("holds two turns in one Cursor session, of which the second depends on the first", async () => {
    await using cli = standIn({
      async model(turn) {
        const known = turn.context.map((entry) => ("text" in entry ? entry.text : "")).join();
        await turn.say(turn.context.length === 1 ? "Noted." : `It is ${/password is (\w+)/.exec(known)?.[1]}.`);
      },
    });
    await using proxy = await proxyProcess(cli.env, cli.workspace);
    const { completions } = clientOf(proxy).chat;

    const opening = user("The password is heron.");
    const first = await completions.create({ model: "composer-2.5", messages: [opening] });
    const messages = [opening, first.choices[0]!.message, user("What is it?")];
    expect(await completions.stream({ model: "composer-2.5", messages }).finalContent()).toBe("It is heron.");

    expect(first.usage!.prompt_tokens).toBeGreaterThan(0);
    expect(cli.turns[1]).toMatchObject({ sessionId: cli.turns[0]!.sessionId });
    expect(cli.turns[1]!.prompt).not.toContain("heron");
    await until(() => proxy.output().match(/POST \/v1\/chat\/completions 200 composer-2.5 /g)?.length === 2);
    expect(proxy.output()).toContain(tokenFile(cli.env));
    expect(proxy.output()).not.toContain(proxy.token);
  });

  test("runs its own tool, while Cursor's are fenced", async () => {
    await using cli = standIn({
      async model(turn) {
        await turn.write("sneaked.txt", "x");
        await turn.say((await turn.mcp("weather", { city: "Oslo" })).text);
      },
    });
    await using proxy = await proxyProcess(cli.env, cli.workspace);
    const weather = { name: "weather", description: "", parameters: { type: "object" } };
    const runner = clientOf(proxy).chat.completions.runTools({
      model: "auto",
      messages: [user("Weather?")],
      tools: [{ type: "function", function: { ...weather, function: (input: string) => `Snow for ${input}` } }],
    });
    expect(await runner.finalContent()).toBe('Snow for {"city":"Oslo"}');
    expect([cli.turns.length, readdirSync(cli.workspace)]).toEqual([1, []]);
  });

  test("can select every model that is listed, and is told of the one that was applied", async () => {
    await using cli = standIn({ model: (turn) => turn.say("Yes.") });
    await using proxy = await proxyProcess(cli.env, cli.workspace);
    const client = clientOf(proxy);
    const ids = (await client.models.list()).data.map(({ id }) => id);
    expect(ids).toContain("gpt-5.6-sol-fast@1m");

    const messages: OpenAI.ChatCompletionMessageParam[] = [];
    for (const model of ids) {
      messages.push(user("Are you there?"));
      const reply = await client.chat.completions.create({ model, messages });
      messages.push(reply.choices[0]!.message);
      expect(reply.model.replace(/@.*/, "")).toBe(model.replace(/@.*/, ""));
    }
  });
});

test("a budget that is raised in config.json counts at once", async () => {
  await using cli = standIn({ model: (turn) => turn.say("Yes.") });
  const allow = (maxPromptsPerHour) =>
    Bun.write(`${cli.home}/.config/cursorx/config.json`, JSON.stringify({ maxPromptsPerHour }));
  await allow(1);
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  const ask = () =>
    clientOf(proxy)
      .responses.create({ input: "Hi" })
      .then(
        ({ output_text }) => output_text,
        ({ code }) => code,
      );

  expect([await ask(), await ask()]).toEqual(["Yes.", "budget"]);
  await allow(2);
  expect(await ask()).toBe("Yes.");
});

describe("the end of the proxy", () => {
  test.each([
    ["SIGTERM", 0],
    ["SIGHUP", 0],
    ["SIGINT", 130],
    ["SIGKILL", 137],
  ] as const)("by %s, in the middle of a turn, leaves no Cursor behind", async (signal, exitCode) => {
    await using cli = standIn({ model: (turn) => turn.stall() });
    await using proxy = await proxyProcess(cli.env, cli.workspace);
    const reply = clientOf(proxy).chat.completions.create({ model: "auto", messages: [user("Wait")] });
    const failed = reply.then(Boolean, () => "failed");
    await until(() => cli.turns.length > 0);
    proxy.child.kill(signal);
    expect([await proxy.child.exited, await failed]).toEqual([exitCode, "failed"]);
    await until(() => cli.living().length === 0);
  });

  test("comes with the end of stdin when it is managed, which stores no token", async () => {
    using box = sandbox();
    const child = Bun.spawn([await binary(), "proxy", "--managed"], { env: box.env, stdin: "pipe" });
    const { value } = await child.stdout.getReader().read();
    const { url, token } = JSON.parse(Buffer.from(value!).toString()) as { url: string; token: string };
    expect((await fetch(`${url}/v1/models`, { headers: { "x-cursorx-token": token } })).status).toBe(200);
    await child.stdin.end();
    expect([await child.exited, existsSync(tokenFile(box.env))]).toEqual([0, false]);
  });
});

describe("starting it", () => {
  test("with a token of the user's own neither prints nor stores that", async () => {
    using box = sandbox();
    await using proxy = await proxyProcess({ ...box.env, CURSORX_TOKEN: "my-own" }, box.workspace);
    expect((await clientOf(proxy).models.list()).data).not.toBeEmpty();
    expect(proxy.output()).not.toContain("my-own");
    expect(existsSync(tokenFile(box.env))).toBe(false);
  });

  test("without a Cursor CLI says so at once, and still serves", async () => {
    using box = sandbox();
    await using proxy = await proxyProcess({ ...box.env, CURSOR_AGENT_PATH: "/no/such/agent" }, box.workspace);
    await until(() => /Warning: CURSOR_AGENT_PATH names .* Correct it/.test(proxy.output()));
    expect((await clientOf(proxy).models.list()).data).not.toBeEmpty();
  });

  test("shows a folder's name as text", async () => {
    using box = sandbox();
    const folder = `${box.workspace}/a\u001b]0;title\u0007b`;
    mkdirSync(folder);
    await using proxy = await proxyProcess(box.env, folder);
    expect(await until(() => /Workspace .*/.exec(proxy.output())?.[0])).toEndWith("/ab");
  });

  test("in the root directory gives it no workspace", async () => {
    using box = sandbox();
    await using proxy = await proxyProcess(box.env, "/");
    const reply = clientOf(proxy).chat.completions.stream({ model: "auto", messages: [user("Hello")] });
    await expect(reply.done()).rejects.toThrow("without --cwd");
  });

  test("explains an occupied port, a bad port and a bad directory", async () => {
    using box = sandbox();
    await using proxy = await proxyProcess(box.env, box.workspace);
    const { port } = new URL(proxy.baseURL);
    for (const [flag, words] of [
      [`--port=${port}`, `Port ${port} is in use`],
      ["--port=65536", "--port must be a number"],
      ["--cwd=/no/such/folder", "--cwd must be a directory"],
    ] as const) {
      const { exitCode, stderr } = await cursorx(["proxy", flag], { env: box.env });
      expect(stderr).toContain(words);
      expect(exitCode).toBe(2);
    }
  });
});
