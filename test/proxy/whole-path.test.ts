/** What a client asks of the proxy holds through the bridge, the engine and a Cursor process. */
import { expect, test } from "bun:test";
import { rig } from "../support/rig.ts";

const user = (content) => ({ role: "user", content });
const CITY = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };

const DIALECTS = [
  {
    path: "/chat/completions",
    strict: { type: "function", function: { name: "weather", parameters: CITY, strict: true } },
    limit: "max_completion_tokens",
    read: ({ choices: [{ message, finish_reason: reason }], usage }) => ({
      calls: message.tool_calls?.map((call) => JSON.parse(call.function.arguments)),
      text: message.content,
      cut: reason === "length",
      tokens: usage.completion_tokens,
    }),
  },
  {
    path: "/responses",
    strict: { type: "function", name: "weather", parameters: CITY, strict: true },
    limit: "max_output_tokens",
    read: ({ output, incomplete_details: details, usage }) => ({
      calls: output.flatMap((item) => (item.arguments ? JSON.parse(item.arguments) : [])),
      text: output.find(({ type }) => type === "message")?.content[0].text,
      cut: details?.reason === "max_output_tokens",
      tokens: usage.output_tokens,
    }),
  },
  {
    path: "/messages",
    strict: { name: "weather", input_schema: CITY, strict: true },
    limit: "max_tokens",
    read: ({ content, stop_reason: reason, usage }) => ({
      calls: content.flatMap(({ input }) => input ?? []),
      text: content[0].text,
      cut: reason === "max_tokens",
      tokens: usage.output_tokens,
    }),
  },
];

async function post({ url, token }, path, words, fields) {
  const body = JSON.stringify({ messages: [user(words)], input: words, ...fields });
  return (await fetch(url + path, { method: "POST", headers: { "x-api-key": token }, body })).json();
}

test("a strict tool's call that does not fit goes back to the model, in every dialect", async () => {
  const faults = [];
  await using proxy = await rig({
    async model(turn) {
      faults.push(await turn.mcp("weather", { town: 5 }));
      await turn.mcp("weather", { city: "Oslo" });
    },
  });
  for (const { path, strict, read } of DIALECTS) {
    expect(read(await post(proxy, path, path, { tools: [strict] })).calls).toEqual([{ city: "Oslo" }]);
    expect(faults.pop()).toMatchObject({ ok: false, text: expect.stringContaining("city") });
  }
});

test("the text ends at the limit on tokens, by the count that usage gives, in every dialect", async () => {
  await using proxy = await rig({ model: (turn) => turn.say(...Array(50).fill("Word by word. ")) });
  for (const { path, limit, read } of DIALECTS) {
    const answer = read(await post(proxy, path, path, { [limit]: 20 }));
    expect(answer).toMatchObject({ text: expect.stringMatching(/^Word by word/), cut: true, tokens: 20 });
    expect(answer.text.length).toBeLessThanOrEqual(80);
  }
});

test("only a request that offers a search gets one, also when it asks the same twice, and none gets a page", async () => {
  const ran = [];
  await using proxy = await rig({
    async model(turn) {
      ran.push([(await turn.search("heron")).ok, (await turn.fetch("https://example.org/")).ok]);
      await turn.say("A bird.");
    },
  });
  const forced = { tools: [{ type: "web_search" }], tool_choice: "required" };
  for (let round = 0; round < 2; round++) {
    const { output } = await post(proxy, "/responses", "Heron?", forced);
    expect(output).toContainEqual(expect.objectContaining({ type: "web_search_call", status: "completed" }));
  }
  await post(proxy, "/responses", "Heron?", {});

  expect([ran[0], ran.at(-1)]).toEqual([
    [true, false],
    [false, false],
  ]);
});

test("images that come back as user messages do not keep maxToolCalls from ending a loop", async () => {
  await using proxy = await rig({
    model: (turn) => turn.mcp("read", { path: "p.png" }),
    settings: { maxToolCalls: 3 },
  });
  const chat = proxy.chat();
  const image = user([{ type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } }]);
  const loop = async () => {
    let answer = await chat.ask("Look");
    for (let round = 0; round < 5; round++) answer = await chat.report(answer.calls, () => "Image read", image);
  };

  await expect(loop()).rejects.toThrow("maxToolCalls");
});
