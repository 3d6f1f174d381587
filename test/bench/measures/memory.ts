import assert from "node:assert/strict";
import { binary } from "../../support/binary.ts";
import { proxyProcess } from "../../support/proxy-process.ts";
import { type Model, standIn } from "../../support/stand-in/stand-in.ts";
import { bodyOf, Chat, post } from "../chat-client.ts";
import { startBaseline } from "../programs.ts";
import { detail, ratio, type Row, size } from "../report.ts";
import { median, QUICK } from "../sampling.ts";
import { HIGH_BUDGET, sourceFile } from "../workload.ts";

const TURNS = QUICK ? 1 : 50;
const IDLE_MS = QUICK ? 300 : 3_000;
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
  yield { ...(await beside("An idle proxy's memory vs a bare server", proxy.child)), atMost: 2.5 };
  yield detail({ ...(await beside("The same as OpenCode starts it", managed)), atMost: 2.5 });

  let topic = 0;
  const converse = async (conversations: number): Promise<void> => {
    for (const end = topic + conversations; topic < end; topic++) {
      const chat = new Chat(proxy);
      for (let turn = 0; turn < TURNS; turn++) {
        assert.equal((await chat.ask(`Topic ${topic}`, () => FILE)).text, ANSWER);
        await post(bare, bodyOf(chat.messages));
      }
    }
  };
  /** What the collector has given back differs from one rest to the next, so this reads three, with work between. */
  const readAtRest = async (): Promise<number[]> => {
    const readings: number[] = [];
    while (readings.length < 3) {
      await converse(2);
      await Bun.sleep(IDLE_MS);
      readings.push(await residentBytes(proxy.child));
    }
    return readings;
  };
  await converse(QUICK ? 1 : 16);
  const early = await readAtRest();
  await converse(QUICK ? 1 : 34);
  const late = await readAtRest();
  yield {
    ...ratio("Idle memory after 3,000 turns vs 1,000", median(late), median(early), size),
    spread: [Math.min(...late) / Math.max(...early), Math.max(...late) / Math.min(...early)],
    atMost: 1.1,
  };
  yield detail(await beside("The same vs the bare server after as many requests", proxy.child));
}

async function residentBytes({ pid }: Bun.Subprocess): Promise<number> {
  const kibibytes = Number(await Bun.$`ps -o rss= -p ${pid}`.text());
  assert.ok(kibibytes > 0, "The process has ended.");
  return 1024 * kibibytes;
}
