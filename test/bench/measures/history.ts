import assert from "node:assert/strict";
import { proxyProcess } from "../../support/proxy-process.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";
import { Chat, type WireCall, type WireMessage } from "../chat-client.ts";
import { startBaseline } from "../programs.ts";
import { detail, pairedRatio, ratio, type Row } from "../report.ts";
import { acrossStarts, median, medians } from "../sampling.ts";
import { prose, sourceFile } from "../workload.ts";

const ANSWER = "Done.";

export async function* history(): AsyncGenerator<Row> {
  const usual = await acrossStarts(() => warmTurn(1_000));
  yield { ...pairedRatio("A turn on 4 MB of history vs a bare relay", usual.ours, usual.relay), atMost: 3 };
  const foreign = await acrossStarts(() => warmTurn(1_000, "→ 完了"));
  yield detail({ ...pairedRatio("The same with text that is not ASCII", foreign.ours, foreign.relay), atMost: 3 });
  const large = await warmTurn(10_000);
  yield detail(ratio("The same on 40 MB", large.ours, large.relay));
  yield detail({
    ...ratio("Time for each MB, at 40 MB vs 4 MB", large.ours / 40, median(usual.ours) / 4),
    atMost: 1.5,
  });
}

/** Each side is the whole turn as a client sees it: the upload, the stand-in's answer and the end of the stream. */
async function warmTurn(count: number, sign = ""): Promise<Record<"ours" | "relay", number>> {
  await using cli = standIn({ model: (turn) => turn.say(ANSWER) });
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  await using relay = await startBaseline("relay", cli);
  const messages = Array.from({ length: count / 4 }, (_, index) => exchange(index, sign)).flat();
  const pauseMs = count / 40;
  const [ours, relayed] = [new Chat({ ...proxy, pauseMs }, [...messages]), new Chat({ ...relay, pauseMs }, messages)];
  await ours.ask("Catch up");

  const goOn = (chat: Chat) => async (): Promise<number> => {
    const { text, totalMs } = await chat.ask("Go on");
    assert.deepEqual([text, cli.turns.at(-1)!.prompt], [ANSWER, "Go on"]);
    return totalMs;
  };
  const plan = { samples: count > 1_000 ? 5 : 11, warmUp: 3, settle: () => Bun.sleep(pauseMs) };
  return await medians({ ours: goOn(ours), relay: goOn(relayed) }, plan);
}

/** Four messages of 16 KB in all, most of it a file that was read. */
function exchange(index: number, sign: string): WireMessage[] {
  const [id, path] = [`call_${index}`, `src/file-${index}.ts`];
  const call: WireCall = { id, type: "function", function: { name: "read", arguments: JSON.stringify({ path }) } };
  return [
    { role: "user", content: `${path}: ${prose(300)}` },
    { role: "assistant", content: prose(100), tool_calls: [call] },
    { role: "tool", tool_call_id: id, content: sourceFile(`${path}${sign}`, 13_700) },
    { role: "assistant", content: `${sign}${prose(1_000)}` },
  ];
}
