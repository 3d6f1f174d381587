import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { Journal, JOURNAL_BOUNDS } from "../../../src/engine/journal.ts";
import { journalPath, writeJournal } from "../../../src/engine/journal-file.ts";
import { cursorx } from "../../support/binary.ts";
import { proxyProcess } from "../../support/proxy-process.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";
import { Chat } from "../chat-client.ts";
import { detail, duration, pairedRatio, type Row } from "../report.ts";
import { interleave, medians, timed } from "../sampling.ts";
import { answerAtOnce, HIGH_BUDGET, SHORT_ANSWER } from "../workload.ts";

const DAYS = JOURNAL_BOUNDS.days - 1;

export async function* journal(): AsyncGenerator<Row> {
  await using full = standIn({ model: answerAtOnce });
  await using none = standIn({ model: answerAtOnce });
  fill(full.env);
  // With a folder in its place no journal can be opened, which fails no turn.
  mkdirSync(journalPath(none.env), { recursive: true });

  const usage = async (): Promise<number> => {
    const [ms, { stdout }] = await timed(() => cursorx(["usage", "--json", "--days", String(DAYS + 1)], full));
    const prompts = (JSON.parse(stdout) as { prompts: number }[]).reduce((sum, row) => sum + row.prompts, 0);
    assert.equal(prompts, JOURNAL_BOUNDS.prompts);
    return ms;
  };
  const time = await medians({ usage }, { samples: 11, warmUp: 1 });
  const name = `cursorx usage over a full journal of ${JOURNAL_BOUNDS.prompts.toLocaleString("en")} prompts`;
  yield detail({ name, sides: [duration(time.usage)], figure: time.usage, unit: " ms", atMost: 500 });

  await using withJournal = await proxyProcess({ ...full.env, ...HIGH_BUDGET }, full.workspace);
  await using without = await proxyProcess({ ...none.env, ...HIGH_BUDGET }, none.workspace);
  const firstToken = (chat: Chat) => async (): Promise<number> => {
    const { text, firstTextMs } = await chat.ask("Hi");
    assert.equal(text, SHORT_ANSWER);
    return firstTextMs;
  };
  const trials = { ours: firstToken(new Chat(withJournal)), without: firstToken(new Chat(without)) };
  const times = await interleave(trials, { samples: 101, warmUp: 10, settle: () => Bun.sleep(20) });
  yield detail({
    ...pairedRatio("A warm first token vs one with no journal", times.ours, times.without),
    atMost: 1.25,
  });
}

/** Copies one real row over all the days that the journal keeps, with several hosts and models. */
function fill(env: Record<string, string>): void {
  const origin = { host: "proxy", cwd: "/home/user/project", conversation: "chat", model: "auto" };
  const prompt = new Journal(env, 0).prompt({
    ...origin,
    purpose: "user",
    session: "warm",
    why: "newMessage",
    sentBytes: 900,
  });
  prompt.end({ outcome: "completed", toolCalls: 3, firstTokenMs: 1_500, ms: 9_000 });
  const stepMs = Math.floor((DAYS * 24 * 3_600_000) / JOURNAL_BOUNDS.prompts);
  const same = "sent, pid, cwd, purpose, session, why, sentBytes, toolCalls, firstTokenMs, ms, outcome";
  const copies = `WITH RECURSIVE copy(n) AS (SELECT ${JOURNAL_BOUNDS.prompts - 1} UNION ALL SELECT n - 1 FROM copy WHERE n > 1)
    INSERT INTO journal (time, host, model, conversation, ${same})
    SELECT time - n * ${stepMs}, 'host-' || (n % 3), 'model-' || (n % 4), 'chat-' || (n / 20), ${same} FROM copy, journal WHERE id = 1`;
  writeJournal(journalPath(env), 0, (database) => database.exec(copies));
}
