import assert from "node:assert/strict";
import { proxyProcess } from "../../support/proxy-process.ts";
import { type Model, standIn } from "../../support/stand-in/stand-in.ts";
import { BareAcp } from "../baselines/bare-acp.ts";
import { bodyOf, Chat, post, type Server, type Streamed } from "../chat-client.ts";
import { startBaseline } from "../programs.ts";
import { duration, type Row } from "../report.ts";
import { medians, timed } from "../sampling.ts";

const DELTAS = 100_000;
/** Runs of different words, so that the text shows their order. */
const WORDS = "one two three four five six seven eight nine ten".split(" ").map((word) => `${word} `);
const TEXT = WORDS.map((word) => word.repeat(DELTAS / WORDS.length)).join("");

const model: Model = async (turn) => {
  for (const word of WORDS) await turn.flood(DELTAS / WORDS.length, word);
};

export async function* deltas(): AsyncGenerator<Row> {
  await using cli = standIn({ model });
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  await using relay = await startBaseline("relay", cli);
  await using joiningRelay = await startBaseline("relay", cli, ["joined"]);
  await using direct = await BareAcp.open(cli);
  const chat = new Chat(proxy);
  const relayed = (server: Server): Promise<Streamed> => post(server, bodyOf([]));

  const time = await medians(
    {
      // Its requests carry the earlier floods as history, which the relays are spared.
      ours: async () => checked(await chat.ask("Go")),
      relay: async () => checked(await relayed(relay)),
      joined: async () => checked(await relayed(joiningRelay)),
      async direct() {
        let count = 0;
        const [ms] = await timed(() => direct.prompt("Go", (batch) => void (count += batch.length)));
        assert.equal(count, DELTAS);
        return ms;
      },
    },
    { samples: 11, warmUp: 3, settle: () => Bun.sleep(100) },
  );
  const rate = (name: string, ms: number): Row => {
    return { name, sides: [duration(time.ours), duration(ms)], figure: (100 * ms) / time.ours, unit: "%" };
  };
  yield { ...rate("Rate of 100,000 deltas vs a relay with a write for each", time.relay), atLeast: 70 };
  yield rate("  vs a relay that joins deltas, as cursorx does", time.joined);
  yield rate("  vs only reading and parsing the stand-in's output", time.direct);
}

function checked({ text, totalMs }: Streamed): number {
  assert.ok(text === TEXT, "The text that arrived is not the text that was sent.");
  return totalMs;
}
