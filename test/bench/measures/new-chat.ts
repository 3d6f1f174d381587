import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { proxyProcess } from "../../support/proxy-process.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";
import { Chat, type Server } from "../chat-client.ts";
import { count, detail, hidden, type Row } from "../report.ts";
import { QUICK } from "../sampling.ts";
import { MODEL, RECORDED_START } from "../workload.ts";

/** The time between two conversations. One that comes before the spare is ready waits for the rest of its start. */
const PAUSE_MS = 6_000;
const REST_MS = QUICK ? 0 : 3 * 60_000;

export async function* newChat(): AsyncGenerator<Row> {
  // The model answers at once, so the wait for its first token is all start-up.
  await using cli = standIn({ model: (turn) => turn.say(turn.model.id), quirks: RECORDED_START });
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  const elsewhere = join(cli.root, "elsewhere");
  mkdirSync(elsewhere);
  const cold = await firstTokenOfNewChat(proxy, "One topic");
  for (const [name, directory] of [
    ["A new chat vs a cold start", cli.workspace],
    ["A new chat in another directory vs a cold start", elsewhere],
  ] as const) {
    await Bun.sleep(PAUSE_MS);
    const ms = await firstTokenOfNewChat({ ...proxy, directory }, name);
    yield { ...hidden(name, ms, cold), atLeast: 90, detail: directory === elsewhere };
    assert.ok(cli.turns.at(-1)!.prompt.includes(directory));
  }
  assert.equal(new Set(cli.turns.map(({ pid }) => pid)).size, 3);
}

export async function* rest(): AsyncGenerator<Row> {
  await using cli = standIn({ model: (turn) => turn.say(turn.model.id), quirks: RECORDED_START });
  await using proxy = await proxyProcess(cli.env, cli.workspace);
  await firstTokenOfNewChat(proxy, "One topic");
  await Bun.sleep(REST_MS);
  yield detail({ ...count("Cursor processes three minutes after one chat", cli.living().length), atMost: 1 });
}

async function firstTokenOfNewChat(proxy: Server, prompt: string): Promise<number> {
  const { text, firstTextMs } = await new Chat(proxy, [], MODEL).ask(prompt);
  assert.equal(text, MODEL);
  return firstTextMs;
}
