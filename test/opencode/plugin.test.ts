import { expect, test } from "bun:test";
import { bundleHostCode } from "../../src/commands/host-code.ts";
import type { ModelInfo } from "../../src/core/model.ts";
import { toListedModels } from "../../src/opencode/provider.ts";
import { PluginService } from "../../src/opencode/service.ts";
import { hooks } from "../../src/opencode/v1.ts";

const GPT: ModelInfo = {
  id: "gpt",
  name: "GPT",
  contextWindow: 272_000,
  contextSizes: ["272k", "1m"],
  efforts: ["high"],
  thinking: false,
  fast: true,
};

function v1() {
  const installation = { version: "1", command: ["/no/such/cursorx"], modelsFile: "/no/such", fallbackModels: [GPT] };
  return hooks({ directory: "/my 项目" }, new PluginService(installation));
}

test("the bundle needs nothing but Node's own modules", async () => {
  const code = await bundleHostCode("opencode");
  const imports = new Bun.Transpiler({ loader: "js" }).scanImports(code).map(({ path }) => path);
  expect(imports).toContain("node:child_process");
  expect(imports.filter((path) => !path.startsWith("node:"))).toEqual([]);
  expect(code).not.toContain("Bun.");
});

test("a context size is a model with its own limit, and effort and Fast are its variants", () => {
  expect(toListedModels([GPT])).toMatchObject([
    { id: "gpt", limit: { context: 272_000, output: 32_000 } },
    {
      id: "gpt@1m",
      limit: { context: 1_000_000 },
      variants: [
        { id: "high", effort: "high" },
        { id: "fast", model: "gpt-fast@1m" },
        { id: "high-fast", effort: "high", model: "gpt-fast@1m" },
      ],
    },
  ]);
});

test("on OpenCode 1, the user's own settings for the provider stay on top", async () => {
  const config = { provider: { cursor: { whitelist: ["gpt"], models: { gpt: { name: "Mine" } } } } };
  await v1().config(config);
  expect(config.provider.cursor).toMatchObject({
    whitelist: ["gpt"],
    models: { gpt: { name: "Mine", limit: { context: 272_000 } }, "gpt@1m": {} },
  });
});

test("on OpenCode 1, a provider that the user points at a proxy of their own is left alone", async () => {
  const cursor = { options: { baseURL: "http://127.0.0.1:32125/v1" } };
  const config = { provider: { cursor: structuredClone(cursor) } };
  await v1().config(config);
  expect(config).toEqual({ provider: { cursor } });
});

test("on OpenCode 1, another provider's requests are not touched, and a title is never on the Fast tier", async () => {
  const title = async (providerID: string) => {
    const [input, output] = [
      { agent: "title", model: { providerID } },
      { headers: {}, options: { model: "gpt-fast" } },
    ];
    await v1()["chat.headers"](input, output);
    await v1()["chat.params"](input, output);
    return output as object;
  };
  expect(await title("other")).toEqual({ headers: {}, options: { model: "gpt-fast" } });
  expect(await title("cursor")).toEqual({
    headers: { "x-opencode-directory": "%2Fmy%20%E9%A1%B9%E7%9B%AE", "x-cursorx-kind": "title" },
    options: {},
  });
});

test("on OpenCode 1, old reasoning is left out only of what goes to Cursor", async () => {
  const partsSentTo = async (providerID: string) => {
    const reply = { info: { role: "assistant" }, parts: [{ type: "reasoning" }, { type: "text" }] };
    const messages = [reply, { info: { role: "user", model: { providerID } }, parts: [] }];
    await v1()["experimental.chat.messages.transform"]({}, { messages });
    return reply.parts.map(({ type }) => type);
  };
  expect([await partsSentTo("cursor"), await partsSentTo("other")]).toEqual([["text"], ["reasoning", "text"]]);
});
