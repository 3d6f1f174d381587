import assert from "node:assert/strict";
import { proxyProcess } from "../../support/proxy-process.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";
import { BareAcp } from "../baselines/bare-acp.ts";
import { Chat } from "../chat-client.ts";
import { duration, type Row } from "../report.ts";
import { interleave, type Plan, quantile, timed } from "../sampling.ts";
import { answerAtOnce, SHORT_ANSWER, sourceFile, TOOLS } from "../workload.ts";

const FILE = sourceFile("a.ts", 1_000);
const PLAN: Plan = { samples: 101, warmUp: 10, settle: () => Bun.sleep(20) };

export async function* latency(): AsyncGenerator<Row> {
  await using cli = standIn();
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  await using direct = await BareAcp.open(cli, { tools: TOOLS, run: () => FILE });
  let chat = new Chat(proxy);

  cli.model = answerAtOnce;
  const firstToken = {
    async ours() {
      const { text, firstTextMs } = await chat.ask("Hi");
      assert.equal(text, SHORT_ANSWER);
      return firstTextMs;
    },
    async direct() {
      const began = performance.now();
      let [text, ms] = ["", 0];
      await direct.prompt("Hi", (deltas) => ([text, ms] = [deltas.join(""), performance.now() - began]));
      assert.equal(text, SHORT_ANSWER);
      return ms;
    },
  };
  yield* rowsOf("a warm first token", await interleave(firstToken, PLAN), 3);

  // The model holds the clock, from making its call to having the result.
  const trips: number[] = [];
  cli.model = async (turn) => {
    const [ms, result] = await timed(() => turn.mcp("read", { path: "a.ts" }));
    assert.deepEqual(result, { ok: true, text: FILE });
    trips.push(ms);
    await turn.say(SHORT_ANSWER);
  };
  chat = new Chat(proxy);
  const lastTrip = (): number => trips.pop() ?? assert.fail("No tool was called.");
  const roundTrip = {
    ours: () => chat.ask("Read it", () => FILE).then(lastTrip),
    direct: () => direct.prompt("Read it", () => {}).then(lastTrip),
  };
  yield* rowsOf("a tool round trip", await interleave(roundTrip, PLAN), 5);
}

function* rowsOf(subject: string, times: Record<"ours" | "direct", number[]>, atMost: number): Generator<Row> {
  const at = (name: string, share: number): Row => {
    const [ours, direct] = [quantile(times.ours, share), quantile(times.direct, share)];
    return { name, sides: [duration(ours), duration(direct)], figure: ours - direct, unit: " ms" };
  };
  yield { ...at(`Added to ${subject} vs the stand-in directly`, 0.5), atMost };
  yield at("The same at the 95th percentile", 0.95);
}
