import assert from "node:assert/strict";
import { proxyProcess } from "../../support/proxy-process.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";
import { bodyOf, Chat, post, type WireCall, type WireMessage } from "../chat-client.ts";
import { startBaseline } from "../programs.ts";
import { ratio, type Row } from "../report.ts";
import { medians } from "../sampling.ts";
import { prose, sourceFile } from "../workload.ts";

const ANSWER = "Done.";

export async function* history(): AsyncGenerator<Row> {
  const [usual, foreign, large] = [await warmTurn(1_000), await warmTurn(1_000, "→ 完了"), await warmTurn(10_000)];
  yield { ...ratio("A warm turn on 1,000 messages (4 MB) vs a bare server", usual.ours, usual.bare), atMost: 2.5 };
  yield { ...ratio("The same with text that is not ASCII", foreign.ours, foreign.bare), atMost: 2.5 };
  yield ratio("The same on 10,000 messages (40 MB)", large.ours, large.bare);
  yield { ...ratio("Time for each MB, at 40 MB vs 4 MB", large.ours / 40, usual.ours / 4), atMost: 1.5 };
}

/** Ours is the whole turn as a client sees it: the upload, the stand-in's answer and the end of the stream. */
async function warmTurn(count: number, sign = ""): Promise<Record<"ours" | "bare", number>> {
  await using cli = standIn({ model: (turn) => turn.say(ANSWER) });
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  await using server = await startBaseline("server", cli);
  const messages = Array.from({ length: count / 4 }, (_, index) => exchange(index, sign)).flat();
  const body = bodyOf(messages);
  const pauseMs = count / 40;
  const chat = new Chat({ ...proxy, pauseMs }, messages);
  await chat.ask("Catch up");

  const trials = {
    async ours() {
      const { text, totalMs } = await chat.ask("Go on");
      assert.deepEqual([text, cli.turns.at(-1)!.prompt], [ANSWER, "Go on"]);
      return totalMs;
    },
    async bare() {
      const { text, totalMs } = await post({ ...server, pauseMs }, body);
      assert.equal(Number(text), count + 1);
      return totalMs;
    },
  };
  return await medians(trials, { samples: count > 1_000 ? 7 : 41, warmUp: 3, settle: () => Bun.sleep(pauseMs) });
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
