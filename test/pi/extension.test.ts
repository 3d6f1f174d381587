import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import * as fc from "fast-check";
import type { ModelInfo } from "../../src/core/model.ts";
import { cardTool } from "../../src/pi/extension/card-tool.ts";
import { ShimConnection } from "../../src/pi/extension/connection.ts";
import { MessageStream } from "../../src/pi/extension/message-stream.ts";
import { piModels, withoutUnnamedExtras } from "../../src/pi/extension/models.ts";
import { exactly, namedModels } from "../../src/pi/extension/named-models.ts";
import type { Component } from "../../src/pi/extension/pi-api.ts";
import { ShimProcess } from "../../src/pi/extension/shim-process.ts";
import { sandbox } from "../support/sandbox.ts";

describe("models", () => {
  const plain = { contextWindow: 200_000, contextSizes: [], efforts: [], thinking: false, fast: false };
  const family = (id: string, options: Partial<ModelInfo> = {}): ModelInfo => ({ ...plain, id, name: id, ...options });

  test("Auto comes first, and Fast and larger contexts follow the plain model", () => {
    const models = piModels([family("m", { fast: true, contextSizes: ["200k", "1m"] }), family("auto")]);
    expect(models.map(({ id, name, contextWindow }) => [id, name, contextWindow])).toEqual([
      ["auto", "auto", 200_000],
      ["m", "m", 200_000],
      ["m-fast", "m Fast", 200_000],
      ["m@1m", "m 1M", 1_000_000],
      ["m-fast@1m", "m Fast 1M", 1_000_000],
    ]);
  });

  test.each<[Partial<ModelInfo>, string[]]>([
    [{ efforts: ["low", "xhigh"] }, ["low", "xhigh"]],
    [{ efforts: ["none", "high"] }, ["off", "high"]],
    [{ efforts: ["high", "max"], thinking: true }, ["off", "high", "max"]],
    [{ thinking: true }, ["off", "medium"]],
  ])("%j offers the levels %j", (options, levels) => {
    const { reasoning, thinkingLevelMap } = piModels([family("m", options)])[0]!;
    expect(reasoning).toBe(true);
    expect(Object.keys(thinkingLevelMap).filter((level) => thinkingLevelMap[level])).toEqual(levels);
  });

  const account = [
    family("claude-sonnet-4-6", { thinking: true, efforts: ["low", "high"], contextSizes: ["200k", "1m"] }),
    family("claude-sonnet-5"),
    family("gpt", { efforts: ["low", "high"], fast: true }),
  ];
  const ours = (...texts: string[]) => texts.map((text) => ({ text, ours: true }));

  test("another spelling is listed if the account has its family, with only the levels that agree with it", () => {
    const named = [...ours("gpt-high", "sonnet-4.6@1m", "gpt"), { text: "gpt-low", ours: false }];
    const added = piModels(account, named).slice(5);
    expect(added.map((it) => [it.id, it.contextWindow, ...Object.values(it.thinkingLevelMap).filter(Boolean)])).toEqual(
      [
        ["sonnet-4.6", 200_000],
        ["sonnet-4.6-thinking", 200_000, "low", "high"],
        ["gpt-high", 200_000],
        ["sonnet-4.6@1m", 1_000_000],
      ],
    );
  });

  test.each([
    ["one that the list lacks", ours("grok-4.7"), true, ["grok-4.7"]],
    ["a default, which Pi does not complete", [exactly("Sonnet")], true, ["Sonnet"]],
    ["a version that the fallback would complete to another", ours("claude-sonnet-4"), false, ["claude-sonnet-4"]],
    ["what Pi can complete", ours("sonnet", "claude-sonnet-4", "gr*"), true, []],
  ])("a named model is left to Cursor to run or refuse: %s", (_name, named, whole, added) => {
    const models = piModels(account, named, whole).slice(piModels(account).length);
    expect(models).toMatchObject(added.map((id) => ({ id, thinkingLevelMap: { high: "high" } })));
  });

  test.each([
    [["sonnet"], ["claude-sonnet-4-6@1m", "sonnet-4.6", "sonnet-4.6-thinking"]],
    [
      ["sonnet", "sonnet-4.6"],
      ["claude-sonnet-4-6@1m", "sonnet-4.6-thinking"],
    ],
    [["gp", "opus-fast"], ["gpt-fast"]],
    [["gpt", "pt-fast", "sonnet*"], []],
  ])("while Pi completes %j, %j are held back", (texts, hidden) => {
    const all = piModels(account);
    const kept = withoutUnnamedExtras(all, ours(...texts));
    expect(all.filter((model) => !kept.includes(model)).map(({ id }) => id)).toEqual(hidden);
  });

  test("part of Auto's id completes to no dearer goal, and to no alias", () => {
    const options = [{ id: "optimize_for", name: "Goal", values: ["balanced", "intelligence"], default: "balanced" }];
    const all = piModels([family("auto", { options, aliases: [{ name: "automatic", id: "auto", contextWindow: 1 }] })]);
    expect([all.length, withoutUnnamedExtras(all, ours("aut")).map(({ id }) => id)]).toEqual([3, ["auto"]]);
  });

  test("the names come from the command line and both settings files, without other providers'", async () => {
    using box = sandbox();
    const enabledModels = ["cursor/B:high", "opus", "other/c", 7];
    const own = { defaultProvider: "cursor", defaultModel: "Own", enabledModels };
    await Bun.write(join(box.home, "settings.json"), JSON.stringify(own));
    await Bun.write(join(box.workspace, ".pi/settings.json"), '\uFEFF{"defaultModel": "a"}');
    const env = { PI_CODING_AGENT_DIR: box.home };

    expect(namedModels([], env)).toEqual([
      { text: "b", ours: true, level: "high" },
      { text: "opus", ours: false },
      exactly("Own"),
    ]);
    expect(namedModels(["--provider", "Cursor", "--model", "D", "--models", " cursor/e"], env, box.workspace)).toEqual([
      ...ours("d", "e"),
      exactly("a"),
      ...ours("e"),
      exactly("Own"),
    ]);
  });
});

test("a message opens and closes each block, and joins the deltas that Pi has yet to take", async () => {
  const stream = new MessageStream({ id: "m", api: "a", provider: "p", reasoning: false });
  stream.add({ type: "thinking", text: "Hm" });
  stream.add({ type: "text", text: "Hel" });
  stream.add({ type: "text", text: "lo" });
  stream.add({ type: "call", call: { id: "c", name: "x", arguments: {} } });
  stream.finish({ type: "done", usage: { input: 5, output: 2, totalTokens: 7 } });
  const events = await Array.fromAsync(stream);
  expect(events.map(({ type, contentIndex, delta }) => [type, contentIndex as number, delta].join(" ").trim())).toEqual(
    [
      ...["start", "thinking_start 0", "thinking_delta 0 Hm", "thinking_end 0"],
      ...["text_start 1", "text_delta 1 Hello", "text_end 1", "toolcall_start 2", "toolcall_end 2", "done"],
    ],
  );
  expect(await stream.result()).toMatchObject({ stopReason: "toolUse", usage: { totalTokens: 7, cost: { total: 0 } } });
});

describe("a card", () => {
  const theme = { fg: (_colour: string, text: string) => text, bold: (text: string) => text };
  const { renderCall, renderResult } = cardTool(new ShimConnection(new ShimProcess([]))) as Record<
    "renderCall" | "renderResult",
    (...args: unknown[]) => Component
  >;
  const draw = (text: string, view: string, expanded: boolean, width = 80) =>
    renderResult({ content: [{ type: "text", text }], details: { view } }, { expanded }, theme).render(width);

  test("folds a command's output to its end, until it is expanded", () => {
    const lines = Array.from({ length: 30 }, (_, index) => `${index}`);
    expect(draw(lines.join("\n"), "tail", false)).toEqual(["… 22 more lines", ...lines.slice(22)]);
    expect(draw(lines.join("\n"), "tail", true)).toEqual(lines);
  });

  test("is never wider than the terminal, and loses no character", async () => {
    const texts = fc.string({ unit: "grapheme", maxLength: 200, size: "max" });
    const property = fc.property(texts, fc.integer({ min: 4, max: 60 }), (text, width) => {
      const heading = renderCall({ tool: "Shell", subject: text }, theme).render(width);
      const rows = draw(text, "head", true, width);
      expect([...heading, ...rows].filter((row) => Bun.stringWidth(row) > width)).toEqual([]);
      expect(rows.join("")).toBe(text);
    });
    await fc.assert(property, { seed: 3, numRuns: 300 });
  });
});

describe("the shim's process", () => {
  const shell = (script: string) => new ShimProcess(["/bin/sh", "-c", script]);
  const ask = (shim: ShimProcess, signal?: AbortSignal) => shim.request({ type: "status" }, { onReply() {} }, signal);

  test("a binary that has gone is named, with the remedy", async () => {
    const closing = await ask(new ShimProcess(["/nowhere/cursorx"]));
    expect(JSON.stringify(closing)).toMatch(/\/nowhere\/cursorx.*cursorx install pi/);
  });

  test.each(["hello", '{"id":1,"type":"error"}'])(
    "the output %s, which is not the protocol, fails the request",
    async (line) => {
      expect(JSON.stringify(await ask(shell(`echo '${line}'; cat`)))).toMatch(/cannot read.*cursorx install pi/);
    },
  );

  test("an abort does not wait for a shim that hangs", async () => {
    const shim = shell("cat >/dev/null");
    const controller = new AbortController();
    const closing = ask(shim, controller.signal);
    controller.abort();
    expect(await closing).toEqual({ type: "error", message: "Stopped." });
    shim.stop();
  });

  test("the last words of a shim that dies are shown", async () => {
    const replies: unknown[] = [];
    const closing = await shell("echo out of memory >&2; exit 7").request(
      { type: "status" },
      { onReply: (r) => replies.push(r) },
    );
    expect(replies).toEqual([{ type: "notice", text: "out of memory" }]);
    expect(JSON.stringify(closing)).toContain("exit code 7");
  });
});
