import assert from "node:assert/strict";
import { proxyProcess } from "../../support/proxy-process.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";
import { Chat, type Server } from "../chat-client.ts";
import { ratio, type Row } from "../report.ts";
import { median } from "../sampling.ts";
import { RECORDED_START } from "../workload.ts";

/** Not the CLI's default, so that a start includes the switch to it. */
const MODEL = "claude-sonnet-4-6";
const SAMPLES = 3;
/** The time between two conversations. One that comes before the spare is ready waits for the rest of its start. */
const PAUSE_MS = 6_000;

export async function* spare(): AsyncGenerator<Row> {
  const [cold, warm]: [number[], number[]] = [[], []];
  for (let sample = 0; sample < SAMPLES; sample++) {
    // The model answers at once, so the wait for its first token is all start-up.
    await using cli = standIn({ model: (turn) => turn.say(turn.model.id), quirks: RECORDED_START });
    await using proxy = await proxyProcess(cli.env, cli.workspace);
    cold.push(await firstTokenOfNewChat(proxy, "One topic"));
    await Bun.sleep(PAUSE_MS);
    warm.push(await firstTokenOfNewChat(proxy, "Another topic"));
    assert.equal(new Set(cli.turns.map(({ pid }) => pid)).size, 2);
  }
  const row = ratio("Start-up hidden: a new conversation on the spare vs cold", median(warm), median(cold));
  yield { ...row, figure: 100 * (1 - row.figure), unit: "%", atLeast: 90 };
}

async function firstTokenOfNewChat(proxy: Server, prompt: string): Promise<number> {
  const { text, firstTextMs } = await new Chat(proxy, [], MODEL).ask(prompt);
  assert.equal(text, MODEL);
  return firstTextMs;
}
