/** What reaches Cursor when hosts are awkward. The floor is each new byte once. */
import assert from "node:assert/strict";
import { Chat, type ChatSetup, tool } from "../../support/openai-host.ts";
import { proxyProcess } from "../../support/proxy-process.ts";
import { knowledgeOf } from "../../support/rig.ts";
import { type Model, type ModelTurn, type StandIn, standIn } from "../../support/stand-in/stand-in.ts";
import { count, detail, ratio, type Row, size } from "../report.ts";
import { QUICK } from "../sampling.ts";
import { prose, sourceFile } from "../workload.ts";

const ANSWER = "Done.";
const TOOLS = [tool("probe", "name")];
/** The stand-in's own instructions, as the real CLI's were measured. */
const CURSOR_TOKENS = 16_700;

export async function* costs(): AsyncGenerator<Row> {
  const crowds = Promise.all([crowd(5), crowd(8)]);
  // It is awaited below.
  crowds.catch(() => {});
  const others = [await compaction(), await changingInstructions(), await shortenedResults(), await manyTools()];
  yield* (await crowds).flat();
  yield* others;
}

async function crowd(length: number): Promise<Row[]> {
  const [chats, names] = [Array.from({ length }, (_, index) => index), namesUpTo(5)];
  await using site = await open(probing(names), { CURSORX_MAX_AGENTS: "4" });
  const converse = async (number: number): Promise<void> => {
    const chat = site.chat({ instructions: `Chat ${number}. ${prose(20_000)}`.slice(0, 20_000) });
    let answer = await chat.ask("Go");
    while (answer.calls.length > 0) {
      await Bun.sleep(QUICK ? 0 : 6_000);
      answer = await chat.report(answer.calls, (call) => resultOf(call.arguments.name, 20_000));
    }
    assert.deepEqual([answer.text, chat.messages.length], [ANSWER, 2 + 2 * names.length]);
  };
  await Promise.all(chats.map(converse));
  const starts = site.cli.processes.filter(({ argv }) => argv.includes("acp")).length;
  const floor = length * 20_000 * (1 + names.length);
  const rows = [
    { ...count(`Prompts for ${length} chats on four processes`, site.cli.turns.length), atMost: length },
    detail({ ...count("Starts of Cursor for them", starts), atMost: length }),
    { ...ratio("Their bytes vs the minimum", bytesTo(site.cli), floor, size), atMost: 1.25 },
  ];
  return length === 8 ? rows : rows.map(detail);
}

async function compaction(): Promise<Row> {
  await using site = await open((turn) => turn.say(ANSWER));
  const chat = site.chat({ headers: { "x-opencode-session-id": "one-chat" } });
  for (const name of namesUpTo(5)) await chat.ask(sourceFile(name, 100_000));
  chat.headers = { ...chat.headers, "x-cursorx-kind": "summary" };
  await chat.ask(`Summarise the conversation above. ${prose(2_000)}`);
  const sent = Buffer.byteLength(site.cli.turns.at(-1)!.prompt);
  assert.ok(knowledgeOf(site.cli.turns.at(-1)!).includes("// item_0\n"));
  return {
    ...ratio("Bytes of a compaction vs the history", sent, 500_000, size),
    figure: sent / 5_000,
    unit: "%",
    atMost: 2,
  };
}

async function changingInstructions(): Promise<Row> {
  await using site = await open((turn) => turn.say(ANSWER));
  const [chat, fixed] = [site.chat(), sourceFile("rules", 22_000)];
  let floor = fixed.length;
  for (let minute = 10; minute < 30; minute++) {
    const [line, message] = [`The time is 09:${minute}.`, `${minute}. ${prose(1_000)}`];
    chat.instructions = `${fixed}\n${line}`;
    chat.headers = { "x-opencode-session-id": "one-chat" };
    await chat.ask(message);
    assert.ok(knowledgeOf(site.cli.turns.at(-1)!).includes(line));
    floor += line.length + message.length;
  }
  const name = "Bytes with changing instructions vs the minimum";
  return { ...ratio(name, bytesTo(site.cli), floor, size), atMost: 1.5 };
}

async function shortenedResults(): Promise<Row> {
  const names = namesUpTo(12);
  await using site = await open(probing(names));
  const chat = site.chat();
  let answer = await chat.ask("Go");
  while (answer.calls.length > 0) {
    for (const old of chat.messages.filter(({ role }) => role === "tool").slice(0, -2)) {
      old.content = (old.content as string).slice(0, 40);
    }
    answer = await chat.report(answer.calls, (call) => resultOf(call.arguments.name, 4_000));
  }
  assert.deepEqual([answer.text, chat.messages.length], [ANSWER, 2 + 2 * names.length]);
  const sessions = new Set(site.cli.turns.map(({ sessionId }) => sessionId)).size;
  return detail({ ...count("Sessions for twelve rounds whose older results are shortened", sessions), atMost: 1 });
}

async function manyTools(): Promise<Row> {
  await using site = await open((turn) => turn.say(ANSWER));
  const tools = namesUpTo(200).map((name) => ({
    type: "function" as const,
    function: { name, description: prose(3_300), parameters: { type: "object" } },
  }));
  const { promptTokens } = await site.chat({ tools }).ask("Go");
  const { rules, prompt, tools: listed } = site.cli.turns[0]!;
  assert.equal(listed.length, tools.length);
  // The model is given only the names of the tools.
  const held = CURSOR_TOKENS + (rules + prompt + listed.map(({ name }) => name).join()).length / 4;
  const tokens = (value: number): string => `${Math.round(value / 1000)}k tokens`;
  const usage = ratio("Usage with 200 large tools vs what the session holds", promptTokens, held, tokens);
  return detail({ ...usage, atMost: 1.25 });
}

async function open(model: Model, settings: Record<string, string> = {}) {
  const cli = standIn({ model });
  const proxy = await proxyProcess({ ...cli.env, ...settings }, cli.workspace);
  const address = { url: new URL(proxy.baseURL).origin, token: proxy.token };
  return {
    cli,
    chat: (setup?: Partial<ChatSetup>) => new Chat(address, { tools: TOOLS, ...setup }),
    async [Symbol.asyncDispose]() {
      await proxy[Symbol.asyncDispose]();
      await cli[Symbol.asyncDispose]();
    },
  };
}

/** Calls for each result that it lacks, one at a time, and ends its turn when a call brings none. */
function probing(names: string[]): Model {
  return async (turn) => {
    const knows = (name: string): boolean => knowledgeOf(turn).includes(`// ${name}\n`);
    for (const name of names) {
      if (!knows(name)) await turn.mcp("probe", { name });
      if (!knows(name)) return;
    }
    await turn.say(ANSWER);
  };
}

/** Every prompt and inline result, and for each session its rules and its server's instructions. */
function bytesTo({ turns }: StandIn): number {
  const resultsIn = ({ context }: ModelTurn): string[] =>
    context
      .slice(context.findLastIndex(({ role }) => role === "user"))
      .flatMap((entry) => (entry.role === "tool" ? entry.result.text : []));
  const standing = new Map(
    turns.map((turn) => [turn.sessionId, [turn.rules, ...Object.values(turn.serverInstructions)]]),
  );
  const texts = [...turns.map((turn) => [turn.prompt, ...resultsIn(turn)]), ...standing.values()];
  return Buffer.byteLength(texts.flat().join(""));
}

function namesUpTo(length: number): string[] {
  return Array.from({ length }, (_, index) => `item_${index}`);
}

function resultOf(name: unknown, length: number): string {
  return sourceFile(String(name), length);
}
