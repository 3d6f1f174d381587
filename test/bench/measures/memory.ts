import assert from "node:assert/strict";
import { binary } from "../../support/binary.ts";
import { proxyProcess } from "../../support/proxy-process.ts";
import { type Model, standIn } from "../../support/stand-in/stand-in.ts";
import { bodyOf, Chat, post } from "../chat-client.ts";
import { startBaseline } from "../programs.ts";
import { ratio, type Row, size } from "../report.ts";
import { QUICK } from "../sampling.ts";
import { HIGH_BUDGET, sourceFile } from "../workload.ts";

const [CONVERSATIONS, TURNS] = QUICK ? [2, 2] : [20, 50];
const IDLE_MS = 3_000;
const ANSWER = "Done.";
const FILE = sourceFile("a.ts", 4_000);

const model: Model = async (turn) => {
  assert.equal((await turn.mcp("read", { path: "a.ts" })).text, FILE);
  await turn.say(ANSWER);
};

export async function* memory(): AsyncGenerator<Row> {
  await using cli = standIn({ model });
  await using proxy = await proxyProcess({ ...cli.env, ...HIGH_BUDGET }, cli.workspace);
  await using bare = await startBaseline("server", cli);
  await using managed = Bun.spawn([await binary(), "proxy", "--managed"], { env: cli.env, stdin: "pipe" });
  const beside = async (name: string, child: Bun.Subprocess): Promise<Row> =>
    ratio(name, await residentBytes(child), await residentBytes(bare.child), size);
  await Bun.sleep(IDLE_MS);
  yield { ...(await beside("Idle proxy vs a bare Bun.serve", proxy.child)), atMost: 2.2 };
  yield { ...(await beside("Idle proxy, as OpenCode starts it", managed)), atMost: 2.2 };

  /** Plays 1,000 turns. Memory rises and falls with the collector, so the figure under load is a mean. */
  const work = async (topic: string): Promise<{ busy: number; idle: number }> => {
    const readings: number[] = [];
    for (let conversation = 0; conversation < CONVERSATIONS; conversation++) {
      const chat = new Chat(proxy);
      for (let turn = 0; turn < TURNS; turn++) {
        assert.equal((await chat.ask(`${topic} ${conversation}`, () => FILE)).text, ANSWER);
        await post(bare, bodyOf(chat.messages));
      }
      readings.push(await residentBytes(proxy.child));
    }
    await Bun.sleep(IDLE_MS);
    return { busy: mean(readings), idle: await residentBytes(proxy.child) };
  };
  const warm = await work("Warm-up");
  await work("First");
  const last = await work("Second");
  yield { ...ratio("Idle after 2,000 more turns vs after the first 1,000", last.idle, warm.idle, size), atMost: 1.1 };
  yield ratio("Under load, the last 1,000 turns vs the first", last.busy, warm.busy, size);
  yield await beside("Idle afterwards vs the bare server after as many requests", proxy.child);
}

function mean(values: number[]): number {
  return values.reduce((sum, value) => sum + value) / values.length;
}

async function residentBytes({ pid }: Bun.Subprocess): Promise<number> {
  const kibibytes = Number(await Bun.$`ps -o rss= -p ${pid}`.text());
  assert.ok(kibibytes > 0, "The process has ended.");
  return 1024 * kibibytes;
}
