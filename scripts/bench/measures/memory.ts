import assert from "node:assert/strict";
import { binary } from "../../../test/support/binary.ts";
import { proxyProcess } from "../../../test/support/proxy-process.ts";
import { type Model, standIn } from "../../../test/support/stand-in/stand-in.ts";
import { bodyOf, Chat, post } from "../chat-client.ts";
import { startBaseline } from "../programs.ts";
import { ratio, type Row, size } from "../report.ts";
import { sourceFile } from "../workload.ts";

const [CONVERSATIONS, TURNS] = [40, 50];
const IDLE_MS = 3_000;
const ANSWER = "Done.";
const FILE = sourceFile("a.ts", 4_000);

const model: Model = async (turn) => {
  assert.equal((await turn.mcp("read", { path: "a.ts" })).text, FILE);
  await turn.say(ANSWER);
};

export async function* memory(): AsyncGenerator<Row> {
  await using cli = standIn({ model });
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  await using bare = await startBaseline("server", cli);
  await using managed = Bun.spawn([await binary(), "proxy", "--managed"], { env: cli.env, stdin: "pipe" });
  const beside = async (name: string, child: Bun.Subprocess): Promise<Row> =>
    ratio(name, await residentBytes(child), await residentBytes(bare.child), size);
  await Bun.sleep(IDLE_MS);
  yield { ...(await beside("Idle proxy vs a bare Bun.serve", proxy.child)), atMost: 2 };
  yield { ...(await beside("Idle proxy, as OpenCode starts it", managed)), atMost: 2 };

  const readings: number[] = [];
  for (let conversation = 0; conversation < CONVERSATIONS; conversation++) {
    const chat = new Chat(proxy);
    for (let turn = 0; turn < TURNS; turn++) {
      assert.equal((await chat.ask(`Topic ${conversation}`, () => FILE)).text, ANSWER);
      await post(bare, bodyOf(chat.messages));
    }
    readings.push(await residentBytes(proxy.child));
  }
  // Memory rises and falls with the collector, so long stretches are compared, after the compiler has warmed up.
  const [earlier, later] = [mean(readings.slice(4, 22)), mean(readings.slice(22))];
  yield { ...ratio("Over turns 1,101 to 2,000 vs turns 201 to 1,100", later, earlier, size), atMost: 1.1 };
  await Bun.sleep(IDLE_MS);
  yield await beside("Idle afterwards vs the bare server after 2,000 requests", proxy.child);
}

function mean(values: number[]): number {
  return values.reduce((sum, value) => sum + value) / values.length;
}

async function residentBytes({ pid }: Bun.Subprocess): Promise<number> {
  const kibibytes = Number(await Bun.$`ps -o rss= -p ${pid}`.text());
  assert.ok(kibibytes > 0, "The process has ended.");
  return 1024 * kibibytes;
}
