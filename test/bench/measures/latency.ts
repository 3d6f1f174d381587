import assert from "node:assert/strict";
import { proxyProcess } from "../../support/proxy-process.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";
import { BareAcp } from "../baselines/bare-acp.ts";
import { Chat } from "../chat-client.ts";
import { startBaseline } from "../programs.ts";
import { pairedRatio, type Row } from "../report.ts";
import { acrossStarts, medians, type Plan, timed } from "../sampling.ts";
import { answerAtOnce, SHORT_ANSWER, sourceFile, TOOLS } from "../workload.ts";

const FILE = sourceFile("a.ts", 1_000);
const PLAN: Plan = { samples: 31, warmUp: 10, settle: () => Bun.sleep(10) };

export async function* latency(): AsyncGenerator<Row> {
  const token = await acrossStarts(timeFirstToken);
  yield { ...pairedRatio("A warm first token vs a bare relay", token.ours, token.relay), atMost: 3 };
  const trip = await acrossStarts(timeRoundTrip);
  yield { ...pairedRatio("A tool round trip vs a bare ACP client", trip.ours, trip.direct), atMost: 6 };
}

async function timeFirstToken(): Promise<Record<"ours" | "relay", number>> {
  await using cli = standIn({ model: answerAtOnce });
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  await using relay = await startBaseline("relay", cli);
  const firstToken = (chat: Chat) => async (): Promise<number> => {
    const { text, firstTextMs } = await chat.ask("Hi");
    assert.equal(text, SHORT_ANSWER);
    return firstTextMs;
  };
  return await medians({ ours: firstToken(new Chat(proxy)), relay: firstToken(new Chat(relay)) }, PLAN);
}

/** Ours includes the host's share, which the baseline lacks: reading the reply, and posting the whole conversation. */
async function timeRoundTrip(): Promise<Record<"ours" | "direct", number>> {
  await using cli = standIn();
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  await using direct = await BareAcp.open(cli, { tools: TOOLS, run: () => FILE });
  // The model holds the clock, from making its call to having the result.
  const trips: number[] = [];
  cli.model = async (turn) => {
    const [ms, result] = await timed(() => turn.mcp("read", { path: "a.ts" }));
    assert.deepEqual(result, { ok: true, text: FILE });
    trips.push(ms);
    await turn.say(SHORT_ANSWER);
  };
  const chat = new Chat(proxy);
  const lastTrip = (): number => trips.pop() ?? assert.fail("No tool was called.");
  const roundTrip = {
    ours: () => chat.ask("Read it", () => FILE).then(lastTrip),
    direct: () => direct.prompt("Read it", () => {}).then(lastTrip),
  };
  return await medians(roundTrip, PLAN);
}
