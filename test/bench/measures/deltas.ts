import assert from "node:assert/strict";
import { proxyProcess } from "../../support/proxy-process.ts";
import { type Model, standIn } from "../../support/stand-in/stand-in.ts";
import { BareAcp } from "../baselines/bare-acp.ts";
import { bodyOf, Chat, eventsIn, post, postTo, type Server, type Streamed } from "../chat-client.ts";
import { startBaseline } from "../programs.ts";
import { detail, rate, type Row } from "../report.ts";
import { interleave, timed, type Trial } from "../sampling.ts";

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

  const time = await interleave(
    {
      // Its requests carry the earlier floods as history, which the relays do not get.
      ours: async () => checked(await chat.ask("Go")),
      responses: conversing(proxy, "responses", "input"),
      messages: conversing(proxy, "messages", "messages"),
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
  yield { ...rate("Rate of 100,000 deltas vs a bare relay", time.ours, time.relay), atLeast: 70 };
  yield detail({ ...rate("The same through /v1/responses", time.responses, time.relay), atLeast: 70 });
  yield detail({ ...rate("The same through /v1/messages", time.messages, time.relay), atLeast: 70 });
  yield detail(rate("The chat route vs a relay that joins deltas, as cursorx does", time.ours, time.joined));
  yield detail(rate("The chat route vs only reading the stand-in's output", time.ours, time.direct));
}

/** One conversation in a dialect whose history is the field `list`. */
function conversing(proxy: Server, route: string, list: string): Trial {
  const history: object[] = [];
  return async () => {
    history.push({ role: "user", content: `Go, by ${route}` });
    const body = JSON.stringify({ model: "auto", stream: true, max_tokens: 1e6, [list]: history });
    const { stream, totalMs } = await postTo(route, proxy, body);
    const events = eventsIn(stream).filter((event) => event !== "[DONE]");
    const deltas = events.map((event) => (JSON.parse(event) as { delta?: string | { text?: string } }).delta);
    const text = deltas.map((delta) => (typeof delta === "string" ? delta : delta?.text)).join("");
    history.push({ role: "assistant", content: text });
    return checked({ text, totalMs });
  };
}

function checked({ text, totalMs }: Pick<Streamed, "text" | "totalMs">): number {
  assert.ok(text === TEXT, "The text that arrived is not the text that was sent.");
  return totalMs;
}
