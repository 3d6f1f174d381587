import assert from "node:assert/strict";
import { proxyProcess } from "../../support/proxy-process.ts";
import { type ModelTurn, type StandIn, standIn } from "../../support/stand-in/stand-in.ts";
import { BareAcp } from "../baselines/bare-acp.ts";
import { Chat } from "../chat-client.ts";
import { ratio, type Row, size } from "../report.ts";
import { INSTRUCTIONS, RECORDED_START, sourceFile, TOOLS } from "../workload.ts";

const PATHS = Array.from({ length: 10 }, (_, index) => `file-${index}.ts`);
const STEP_MS = 1_500;
const TASK = "Read the ten files.";
const ANSWER = "I have read them all.";
/** The sides mostly sleep, so they run side by side. This keeps their busy moments apart. */
const STAGGER_MS = 500;

/** Does the task from a cold start, and calls `answered` with the answer before it clears up. */
type Way = (cli: StandIn, read: (path: string) => string, answered: (text: string) => void) => Promise<void>;

interface Cost {
  ms: number;
  bytes: number;
}

export async function* rounds(): AsyncGenerator<Row> {
  const [ours, bare, perRound] = await Promise.all([
    costOf(throughProxy),
    Bun.sleep(STAGGER_MS).then(() => costOf(inOneSession)),
    Bun.sleep(2 * STAGGER_MS).then(() => costOf(withProcessPerRound)),
  ]);
  const overhead = ratio("Ten tool rounds: time over bare ACP", ours.ms, bare.ms);
  yield { ...overhead, figure: 100 * (overhead.figure - 1), unit: "%", atMost: 3 };
  const time = ratio("Their speed vs a process per round", ours.ms, perRound.ms);
  yield { ...time, figure: 1 / time.figure, atLeast: 2.5 };
  const bytes = ratio("Times fewer bytes than that", ours.bytes, perRound.bytes, size);
  yield { ...bytes, figure: 1 / bytes.figure, atLeast: 6 };
}

const throughProxy: Way = async (cli, read, answered) => {
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  answered((await new Chat(proxy).ask(TASK, read)).text);
};

const inOneSession: Way = async (cli, read, answered) => {
  await using acp = await BareAcp.open(cli, { tools: TOOLS, run: read });
  await acp.prompt(`${INSTRUCTIONS}\n${TASK}`, (deltas) => answered(deltas.join("")));
};

/** Ends the process at each call, and tells the next one all that has happened. */
const withProcessPerRound: Way = async (cli, read, answered) => {
  let transcript = `${INSTRUCTIONS}\n${TASK}`;
  for (;;) {
    const call = Promise.withResolvers<string>();
    const run = (path: string): Promise<string> => new Promise(() => call.resolve(path));
    await using acp = await BareAcp.open(cli, { tools: TOOLS, run });
    const path = await Promise.race([call.promise, acp.prompt(transcript, (deltas) => answered(deltas.join("")))]);
    if (!path) return;
    transcript += `\nread ${path}:\n${read(path)}`;
  }
};

async function costOf(way: Way): Promise<Cost> {
  await using cli = standIn({ model: readEveryFile, quirks: RECORDED_START });
  const reads: string[] = [];
  let [answer, ms] = ["", 0];
  const read = (path: string): string => {
    reads.push(path);
    return contentOf(path);
  };
  const began = performance.now();
  await way(cli, read, (text) => ([answer, ms] = [text, performance.now() - began]));
  assert.deepEqual([reads, answer], [PATHS, ANSWER]);
  return { ms, bytes: bytesSentTo(cli) };
}

/** Takes a step to ask for each file that its prompt does not hold, and one more to answer. */
async function readEveryFile(turn: ModelTurn): Promise<void> {
  assert.ok(turn.prompt.includes(INSTRUCTIONS) && turn.tools.length === TOOLS.length);
  for (const path of PATHS.filter((path) => !turn.prompt.includes(contentOf(path)))) {
    await Bun.sleep(STEP_MS);
    assert.equal((await turn.mcp("read", { path })).text, contentOf(path));
  }
  await Bun.sleep(STEP_MS);
  await turn.say(ANSWER);
}

function contentOf(path: string): string {
  return sourceFile(path, 4_000);
}

/** Counted where they arrive: every ACP message, and the tool lists and results that came over MCP. */
function bytesSentTo({ received, turns }: StandIn): number {
  const results = turns.flatMap(({ context }) =>
    context.flatMap((entry) => (entry.role === "tool" ? entry.result : [])),
  );
  const sent = [received.map(({ message }) => message), turns.map(({ tools }) => tools), results];
  return Buffer.byteLength(JSON.stringify(sent));
}
