/** The real client libraries, against the bridge and the stand-in. */
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { zodOutputFormat } from "@anthropic-ai/sdk/helpers/zod";
import { HumanMessage } from "@langchain/core/messages";
import { tool as langChainTool } from "@langchain/core/tools";
import { ChatOpenAI } from "@langchain/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { describe, expect, spyOn, test } from "bun:test";
import OpenAI from "openai";
import { zodResponseFormat, zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";
import { HEADERS_MS } from "../../src/proxy/writer.ts";
import { rig } from "../support/rig.ts";
import { until } from "../support/waiting.ts";
import { failure, HELLO, say, scriptedProxy, START } from "./scripted-proxy.ts";

const City = z.object({ city: z.string() });
const weather = ({ city }) => `Snow in ${city}`;
const WEATHER = { name: "weather", description: "Tells it", parameters: z.toJSONSchema(City) };
const user = (content) => ({ role: "user", content });

globalThis.AI_SDK_LOG_WARNINGS = false;

/** Each holds one conversation. `work` offers the tool and runs it until the model answers; `extract` wants a `City`. */
const CLIENTS = {
  "openai, chat"({ url, token }, stream) {
    const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: token }).chat;
    let messages = [];
    const tools = [{ type: "function", function: { ...WEATHER, strict: true, parse: JSON.parse, function: weather } }];
    const run = async (prompt, more) => {
      const runner = completions.runTools({
        model: "auto",
        messages: [...messages, user(prompt)],
        tools,
        stream,
        ...more,
      });
      await runner.done();
      messages = runner.messages;
      return (await runner.finalChatCompletion()).choices[0].message;
    };
    return {
      work: async (prompt) => (await run(prompt)).content,
      extract: async (prompt) => (await run(prompt, { response_format: zodResponseFormat(City, "city") })).parsed,
    };
  },

  "openai, responses by previous_response_id"({ url, token }, stream) {
    const { responses } = new OpenAI({ baseURL: url, apiKey: token });
    let previous;
    const run = async (input, more) => {
      const body = {
        model: "cursor/auto",
        input,
        previous_response_id: previous,
        tools: [{ type: "function", ...WEATHER }],
        ...more,
      };
      const response = await (stream ? responses.stream(body).finalResponse() : responses.parse(body));
      previous = response.id;
      const results = response.output
        .filter(({ type }) => type === "function_call")
        .map((call) => ({
          type: "function_call_output",
          call_id: call.call_id,
          output: weather(JSON.parse(call.arguments)),
        }));
      return results.length > 0 ? run(results) : response;
    };
    return {
      work: async (prompt) => (await run(prompt)).output_text,
      extract: async (prompt) => (await run(prompt, { text: { format: zodTextFormat(City, "city") } })).output_parsed,
    };
  },

  anthropic({ url, token }, stream) {
    const client = new Anthropic({ baseURL: url, apiKey: token });
    const tools = [betaZodTool({ name: "weather", description: "Tells it", inputSchema: City, run: weather })];
    const common = { model: "auto", max_tokens: 1000, tools, thinking: { type: "adaptive" } };
    let messages = [];
    return {
      async work(prompt) {
        const runner = client.beta.messages.toolRunner({ ...common, messages: [...messages, user(prompt)], stream });
        const { content } = await runner.runUntilDone();
        messages = runner.params.messages;
        return content.at(-1).text;
      },
      async extract(prompt) {
        const body = {
          ...common,
          messages: [...messages, user(prompt)],
          output_config: { format: zodOutputFormat(City) },
        };
        const message = await (stream ? client.messages.stream(body).finalMessage() : client.messages.parse(body));
        messages = [...body.messages, { role: "assistant", content: message.content }];
        return message.parsed_output;
      },
    };
  },

  "ai, by its default route": ({ url, token }, stream) =>
    aiClient(createOpenAI({ baseURL: `${url}/v1`, apiKey: token })("auto"), stream),
  "ai, openai-compatible": ({ url, token }, stream) =>
    aiClient(createOpenAICompatible({ name: "cursorx", baseURL: `${url}/v1`, apiKey: token })("auto"), stream),
  "LangChain, chat": (proxy, stream) => langChainClient(langChainModel(proxy), stream),
  "LangChain, responses": (proxy, stream) => langChainClient(langChainModel(proxy, { useResponsesApi: true }), stream),
};

/** The calls that return the body as it came. The helpers above would trip over a wrong one by themselves. */
const ONE_CALL = {
  "openai, chat": ({ client }) => client.chat.completions.create(HELLO).then((reply) => reply),
  "openai, responses by previous_response_id": ({ client }) =>
    client.responses.create({ input: "Go" }).then((reply) => reply),
  anthropic: ({ anthropic }) => anthropic.messages.create({ ...HELLO, max_tokens: 9 }).then((reply) => reply),
};

function aiClient(model, stream) {
  const tools = { weather: tool({ description: "Tells it", inputSchema: City, execute: weather }) };
  const [messages, errors] = [[], []];
  const run = async (prompt, output) => {
    messages.push(user(prompt));
    const result = await (stream ? streamText : generateText)({
      model,
      messages: [...messages],
      tools,
      output,
      stopWhen: stepCountIs(9),
      onError: ({ error }) => errors.push(error),
    });
    await result.consumeStream?.();
    if (errors.length > 0) throw new Error(errors[0].message);
    messages.push(...(await result.responseMessages));
    return result;
  };
  return {
    work: async (prompt) => (await run(prompt)).text,
    extract: async (prompt) => (await run(prompt, Output.object({ schema: City }))).output,
  };
}

function langChainModel({ url, token }, options) {
  return new ChatOpenAI({ model: "auto", apiKey: token, configuration: { baseURL: `${url}/v1` }, ...options });
}

function langChainClient(model, stream) {
  const weatherTool = langChainTool(weather, { name: "weather", description: "Tells it", schema: City });
  const messages = [];
  const run = async (options) => {
    const bound = model.bindTools([weatherTool], options);
    const reply = stream
      ? (await Array.fromAsync(await bound.stream(messages))).reduce((sum, chunk) => sum.concat(chunk))
      : await bound.invoke(messages);
    messages.push(reply, ...(await Promise.all(reply.tool_calls.map((call) => weatherTool.invoke(call)))));
    return reply.tool_calls.length > 0 ? run(options) : reply.text;
  };
  const format = { type: "json_schema", json_schema: { name: "city", schema: WEATHER.parameters } };
  return {
    work: (prompt) => (messages.push(new HumanMessage(prompt)), run()),
    extract: async (prompt) => (
      messages.push(new HumanMessage(prompt)),
      JSON.parse(await run({ response_format: format }))
    ),
  };
}

async function forecaster(turn) {
  await turn.think("Let me ", "see.");
  if (turn.prompt.includes("#which"))
    return turn.say("Certainly:\n```json\n", '{"city": "Oslo"}', "\n```\nAnything else?");
  if (!turn.prompt.includes("#weather")) return turn.say("Good", "bye.");
  await turn.say("Looking. ");
  const first = await turn.mcp("weather", { city: "Oslo" });
  const more = await Promise.all(["Bern", "Riga"].map((city) => turn.mcp("weather", { city })));
  await turn.say([first, ...more].map(({ text }) => text).join(", "));
}

describe.each(Object.keys(CLIENTS))("%s", (name) => {
  test.each(["plain", "streamed"])("holds a tool loop, structured output and text in one session, %s", async (form) => {
    await using proxy = await rig({ model: forecaster });
    const client = CLIENTS[name](proxy, form === "streamed");

    expect(await client.work("#weather")).toBe("Snow in Oslo, Snow in Bern, Snow in Riga");
    expect(await client.extract("#which")).toEqual({ city: "Oslo" });
    expect(await client.work("#bye")).toBe("Goodbye.");
    expect(proxy.cli.turns.map(({ prompt }) => prompt.match(/#(?:weather|which|bye)/g))).toEqual([
      ["#weather"],
      ["#which"],
      ["#bye"],
    ]);
    expect(proxy.sessions()).toBe(1);
  });

  test.each(["plain", "streamed"])("throws each final failure, with our words and no retry, %s", async (form) => {
    const codes = ["context_overflow", "signed_out", "quota", "budget", "refused", "model_unavailable", "failed"];
    for (const script of [...codes.map((code) => [failure(code)]), [START, say("Half"), failure("failed")]]) {
      await using proxy = scriptedProxy(script);
      await expect(CLIENTS[name](proxy, form === "streamed").work("Go")).rejects.toThrow("It broke.");
      expect(proxy.requests).toHaveLength(1);
    }
  });

  test("throws a plain reply's failure that comes after the headers, with no retry", async () => {
    const [headersDue, realTimeout] = [Promise.withResolvers(), setTimeout];
    // The failure's timer is set after that of the time limit's short grace, and is the longer.
    const due = (work) => (work(), realTimeout(headersDue.resolve, 100));
    using _ = spyOn(globalThis, "setTimeout").mockImplementation((work, ms, ...rest) =>
      ms === HEADERS_MS ? realTimeout(due, 0, work) : realTimeout(work, ms, ...rest),
    );
    await using proxy = scriptedProxy(async function* () {
      yield* [START, say("Half"), await headersDue.promise.then(() => failure("quota"))];
    });

    await expect(ONE_CALL[name]?.(proxy) ?? CLIENTS[name](proxy, false).work("Go")).rejects.toThrow();
    expect(proxy.requests).toHaveLength(1);
    expect(await until(() => proxy.logged[0])).toMatch(/ 200 .* It broke/);
  });
});

test("LangChain gets structured output by each of its methods", async () => {
  await using proxy = await rig({
    model: (turn) => (turn.tools.length > 0 ? turn.mcp(turn.tools[0].name, { city: "Oslo" }) : forecaster(turn)),
  });
  for (const method of ["jsonSchema", "jsonMode", "functionCalling"]) {
    expect(await langChainModel(proxy).withStructuredOutput(City, { method }).invoke("#which")).toEqual({
      city: "Oslo",
    });
  }
});

describe.each(["openai, chat", "anthropic", "ai, by its default route", "LangChain, chat"])("%s", (name) => {
  test("gives up on invalid JSON after one correction, without a retry of its own", async () => {
    await using proxy = await rig({ model: (turn) => turn.say("No idea.") });

    await expect(CLIENTS[name](proxy, false).extract("#which")).rejects.toThrow("even after a correction");
    expect([proxy.cli.turns.length, proxy.sessions()]).toEqual([2, 1]);
  });
});

test("a stop sequence that is split over deltas ends the text, is named, and keeps the session", async () => {
  await using proxy = await rig({ model: (turn) => turn.say("One. EN", "D Two.") });
  const { messages: api } = new Anthropic({ baseURL: proxy.url, apiKey: proxy.token });
  const body = { model: "auto", max_tokens: 9, messages: [user("#first")], stop_sequences: ["END"] };
  const reply = await api.stream(body).finalMessage();

  expect(reply).toMatchObject({ content: [{ text: "One. " }], stop_reason: "stop_sequence", stop_sequence: "END" });
  await api.create({
    ...body,
    messages: [...body.messages, { role: "assistant", content: reply.content }, user("More")],
  });
  expect(proxy.sessions()).toBe(1);
});

test("calls come one at a time, and `tool_choice: none` then ends the loop, on one process and one prompt", async () => {
  await using proxy = await rig({
    async model(turn) {
      const results = await Promise.all(["Bern", "Riga"].map((city) => turn.mcp("weather", { city })));
      await turn.say(results.map(({ text }) => text).join(", "));
    },
  });
  const { responses } = new OpenAI({ baseURL: proxy.url, apiKey: proxy.token });
  const common = { tools: [{ type: "function", ...WEATHER }], parallel_tool_calls: false };
  let response = await responses.create({ ...common, input: "Go", tool_choice: "required" });
  for (const choice of ["auto", "none"]) {
    expect(response.output).toMatchObject([{ type: "function_call" }]);
    const [{ call_id, arguments: json }] = response.output;
    const input = [{ type: "function_call_output", call_id, output: weather(JSON.parse(json)) }];
    response = await responses.create({ ...common, input, previous_response_id: response.id, tool_choice: choice });
  }

  expect(response.output_text).toMatch(/Snow in Bern[^]*Snow in Riga/);
  expect(proxy.cli.turns).toHaveLength(1);
});
