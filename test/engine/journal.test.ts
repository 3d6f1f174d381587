import { afterEach, describe, expect, setSystemTime, test } from "bun:test";
import { existsSync, mkdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { CursorxError } from "../../src/core/errors.ts";
import { journalPath, writeJournal } from "../../src/engine/journal-file.ts";
import {
  describeDamage,
  journalFigures,
  latestRows,
  ownTotals,
  rowFollower,
  usageRows,
} from "../../src/engine/journal-queries.ts";
import { Journal, JOURNAL_BOUNDS } from "../../src/engine/journal.ts";
import { openDatabase } from "../../src/wire/sqlite.ts";
import { execute } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";

const [MINUTE, DAY] = [60_000, 86_400_000];
const ORIGIN = { host: "pi", cwd: "/project", conversation: "chat-1", model: "composer-2.5-fast", purpose: "user" };
const START = { ...ORIGIN, effort: "high", session: "new", why: "first", sentBytes: 100 };
const END = { outcome: "completed", toolCalls: 2, firstTokenMs: 10.4, ms: 20.6 };
const TOKENS = { inputTokens: 1, outputTokens: 2, cacheReadTokens: 3, cacheWriteTokens: 0 };

const send = (journal, start = {}, end = {}) => journal.prompt({ ...START, ...start }).end({ ...END, ...end });
const later = (ms) => setSystemTime(Date.now() + ms);

function refusalOf(work) {
  try {
    work();
  } catch (error) {
    return error;
  }
}

/** Copies the only row, as if that many had been written. */
function multiply(env, copies) {
  writeJournal(journalPath(env), 0, (database) =>
    database.exec(`
      WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < ${copies})
      INSERT INTO journal (time, sent, pid, host, cwd, conversation, model, purpose, sentBytes, outcome)
      SELECT time, sent, pid, host, cwd, conversation, model, purpose, sentBytes, outcome FROM journal, copy
      WHERE id = (SELECT max(id) FROM journal)`),
  );
}

afterEach(() => void setSystemTime());

describe("a row", () => {
  test("is there before its prompt is sent, and is completed afterwards", () => {
    using box = sandbox();
    setSystemTime(new Date("2027-01-02T03:04:05Z"));
    const turn = new Journal(box.env, 0).prompt(START);
    const begun = { version: 1, time: "2027-01-02T03:04:05.000Z", ...START };
    expect(latestRows(box.env, 9)).toEqual([{ ...begun, toolCalls: 0, outcome: "running" }]);

    turn.end({ ...END, usage: TOKENS });
    expect(latestRows(box.env, 9)).toEqual([{ ...begun, ...END, firstTokenMs: 10, ms: 21, usage: TOKENS }]);
    expect(statSync(journalPath(box.env)).mode & 0o777).toBe(0o600);
  });

  test("becomes a failure if its answer then proves unusable", () => {
    using box = sandbox();
    const turn = new Journal(box.env, 0).prompt(START);
    turn.end(END);
    turn.end({ ...END, outcome: "failed", error: new CursorxError("invalid_output", "No JSON.") });

    expect(latestRows(box.env, 9)).toMatchObject([{ outcome: "failed", error: "invalid_output", toolCalls: 2 }]);
    expect(usageRows(box.env, 2)).toMatchObject([{ prompts: 1, failures: 1 }]);
  });

  test("is not running just because another process has its writer's id", async () => {
    await using other = Bun.spawn(["sleep", "60"]);
    using box = sandbox();
    new Journal(box.env, 0).prompt(START);
    writeJournal(journalPath(box.env), 0, (database) => database.exec(`UPDATE journal SET pid = ${other.pid}`));
    expect(latestRows(box.env, 1)[0].outcome).toBe("interrupted");
  });

  test("can be written by 0.2.0, both before and after the file gains its later columns", () => {
    using box = sandbox();
    send(new Journal(box.env, 0), { conversation: "before" });
    using earlier = openDatabase(journalPath(box.env));
    earlier.exec("ALTER TABLE journal DROP COLUMN effort; ALTER TABLE journal DROP COLUMN pidStart");
    expect(usageRows(box.env, 2)).toMatchObject([{ prompts: 1 }]);

    send(new Journal(box.env, 0), { conversation: "new" });
    earlier.exec(`INSERT INTO journal (time, sent, pid, host, cwd, conversation, model, purpose, sentBytes)
      VALUES (1, 1, ${process.pid}, 'pi', '/', 'after', 'auto', 'user', 1)`);
    expect(earlier.prepare("PRAGMA user_version").get().user_version).toBe(1);
    expect(latestRows(box.env, 9).map(({ conversation, effort, outcome }) => [conversation, effort, outcome])).toEqual([
      ["before", undefined, "completed"],
      ["new", "high", "completed"],
      ["after", undefined, "running"],
    ]);
  });

  test("keeps an error's code, and none of its words", () => {
    using box = sandbox();
    const journal = new Journal(box.env, 0);
    journal.failed(ORIGIN, new CursorxError("signed_out", "heron"));
    send(journal, {}, { outcome: "failed", error: new CursorxError("refused", "heron", { hint: "heron" }) });

    expect(latestRows(box.env, 9).map(({ session, error }) => [session, error])).toEqual([
      [undefined, "signed_out"],
      ["new", "refused"],
    ]);
    expect(readFileSync(journalPath(box.env)).includes("heron")).toBe(false);
  });

  test("of a failure names its model only if Cursor has taken that name before", () => {
    using box = sandbox();
    const journal = new Journal(box.env, 0);
    send(journal);
    for (const model of ["heron", "heron", "auto", ORIGIN.model])
      journal.failed({ ...ORIGIN, model }, new CursorxError("signed_out", "No."));
    expect(latestRows(box.env, 4).map(({ model }) => model)).toEqual(["unknown", "unknown", "auto", ORIGIN.model]);
  });

  test("stays small, whatever names a client chooses", () => {
    using box = sandbox();
    const long = "x".repeat(1e6);
    send(new Journal(box.env, 0), { host: long, cwd: long, conversation: long, model: long });
    expect(JSON.stringify(latestRows(box.env, 1)).length).toBeLessThan(2000);
  });
});

describe("the hourly budget", () => {
  test("refuses until the oldest prompt that it counts is an hour old, and says when that is", () => {
    using box = sandbox();
    const journal = new Journal(box.env, 2);
    send(journal);
    later(20 * MINUTE);
    send(journal);
    for (const attempt of [() => journal.admit(ORIGIN), () => journal.prompt(START)]) {
      expect(refusalOf(attempt)).toMatchObject({
        code: "budget",
        retryable: false,
        hint: expect.stringMatching(/in 40 min.*maxPromptsPerHour/),
      });
    }
    later(40 * MINUTE);
    send(journal);
    expect(refusalOf(() => send(journal)).hint).toContain("in 20 min");
    expect(latestRows(box.env, 9).map(({ error }) => error ?? "sent")).toEqual(
      "sent sent budget budget sent budget".split(" "),
    );
  });

  test.each([
    ["the journal", () => {}],
    ["the process", (path) => mkdirSync(path, { recursive: true })],
  ])(
    "of %s counts no admission, no failure before a prompt, and no prompt under a clock that ran ahead",
    (_, spoil) => {
      using box = sandbox();
      spoil(journalPath(box.env));
      const journal = new Journal(box.env, 1);
      later(DAY);
      send(journal);
      setSystemTime();
      journal.admit(ORIGIN);
      journal.failed(ORIGIN, new CursorxError("network", "Down."));
      expect(refusalOf(() => send(journal))).toBeUndefined();
    },
  );

  test("is exact across processes that meet a missing journal at once, and counts those that are killed", async () => {
    using box = sandbox();
    const script = join(box.root, "writer.ts");
    writeFileSync(
      script,
      `import { Journal } from ${JSON.stringify(import.meta.resolve("../../src/engine/journal.ts"))};
       const journal = new Journal(process.env, 50);
       for (let n = 0; n < 30; n++) try { console.log(journal.prompt(${JSON.stringify(START)}).notice ?? "sent") } catch {}
       process.kill(process.pid, "SIGKILL");`,
    );
    const runs = await Promise.all(Array.from({ length: 6 }, () => execute([process.execPath, script], box)));

    expect(runs.map(({ stdout }) => stdout).join("")).toBe("sent\n".repeat(50));
    expect(usageRows(box.env, 2).reduce((sum, { prompts }) => sum + prompts, 0)).toBe(50);
    expect(latestRows(box.env, 999).filter(({ outcome }) => outcome === "interrupted")).toHaveLength(50);
  });
});

describe("a journal that cannot be used", () => {
  test.each([
    ["is a folder", (path) => mkdirSync(path, { recursive: true })],
    [
      "has a file for a folder",
      (path) => (rmSync(dirname(path), { recursive: true }), writeFileSync(dirname(path), "")),
    ],
    ["is a link to nowhere", (path) => symlinkSync(join(path, "../missing/journal.db"), path)],
    ["is of a newer version", (path) => openDatabase(path).exec("PRAGMA user_version = 2")],
  ])("since it %s leaves the process to count for itself, and says so once", (_, spoil) => {
    using box = sandbox();
    mkdirSync(dirname(journalPath(box.env)), { recursive: true });
    spoil(journalPath(box.env));

    const turns = [1, 2].map(() => new Journal(box.env, 2).prompt(START));
    for (const turn of turns) turn.end(END);
    expect(turns.map(({ notice }) => notice)).toEqual([expect.stringContaining("for itself"), undefined]);
    expect(refusalOf(() => new Journal(box.env, 2).admit(ORIGIN)).code).toBe("budget");
    expect(existsSync(`${journalPath(box.env)}.damaged`)).toBe(false);
  });

  test.each([
    ["other bytes", () => "no database ".repeat(500)],
    ["its first half", (bytes) => bytes.subarray(0, bytes.length / 2)],
    ["pages of zeros", (bytes) => bytes.fill(0, 4096)],
  ])("since it holds %s is set aside for a new one", (_, damage) => {
    using box = sandbox();
    const [journal, path] = [new Journal(box.env, 5), journalPath(box.env)];
    const earlier = journal.prompt(START);
    writeFileSync(path, damage(readFileSync(path)));

    later(1);
    expect(journal.prompt({ ...START, host: "repl" }).notice).toBeUndefined();
    earlier.end(END);
    expect(latestRows(box.env, 9)).toMatchObject([{ host: "repl", outcome: "running" }]);
    expect(existsSync(`${path}.damaged`)).toBe(true);
  });
});

describe("a repair", () => {
  test.each(["heron", "egret", "stork"])("keeps all rows but those on the bad page that holds the %s", (bird) => {
    using box = sandbox();
    const [journal, path] = [new Journal(box.env, 0), journalPath(box.env)];
    for (const conversation of ["heron", "egret", "stork"]) {
      send(journal, { conversation });
      send(journal);
      multiply(box.env, 500);
    }
    const bytes = readFileSync(path);
    const page = Math.floor(bytes.lastIndexOf(bird) / 4096) * 4096;
    writeFileSync(path, bytes.fill(0xff, page, page + 4096));

    const prompts = usageRows(box.env, 2).reduce((sum, row) => sum + row.prompts, 0);
    expect([prompts > 1400, prompts < 1506]).toEqual([true, true]);
    expect(describeDamage(box.env)).toContain("journal.db.damaged");
    expect(refusalOf(() => new Journal(box.env, 1400).admit(ORIGIN)).code).toBe("budget");
  });

  test("does not follow from a mistake in our own SQL", () => {
    using box = sandbox();
    send(new Journal(box.env, 0));
    const mistake = (database) => database.exec("SELECT nothing_there FROM journal");
    expect(() => writeJournal(journalPath(box.env), 0, mistake)).toThrow("nothing_there");
    expect([latestRows(box.env, 9).length, describeDamage(box.env)]).toEqual([1, undefined]);
  });
});

describe("the bounds", () => {
  test("drop a row after 90 days", () => {
    using box = sandbox();
    const journal = new Journal(box.env, 0);
    for (const conversation of ["a", "b", "c"]) {
      send(journal, { conversation });
      later(46 * DAY);
    }
    expect(latestRows(box.env, 9).map(({ conversation }) => conversation)).toEqual(["b", "c"]);
  });

  test("drop the oldest prompts, but none that the budget counts, and none for a flood of failures", () => {
    using box = sandbox();
    const journal = new Journal(box.env, 0);
    const totals = () => journalFigures(box.env, "chat-1").conversation;
    const fail = () => journal.failed(ORIGIN, new CursorxError("budget", "Spent."));
    send(journal);
    multiply(box.env, JOURNAL_BOUNDS.prompts + 98);
    send(journal);
    expect(totals().prompts).toBe(JOURNAL_BOUNDS.prompts + 100);

    later(61 * MINUTE);
    fail();
    multiply(box.env, JOURNAL_BOUNDS.failures + 98);
    fail();
    expect(totals()).toMatchObject({ prompts: JOURNAL_BOUNDS.prompts, failures: JOURNAL_BOUNDS.failures });
  });
});

describe("reading", () => {
  function week(env) {
    const journal = new Journal(env, 0);
    setSystemTime(new Date(2027, 0, 1, 23, 59));
    send(journal, { host: "repl", conversation: "other" }, { usage: TOKENS });
    setSystemTime(new Date(2027, 0, 2, 0, 1));
    send(journal, { session: "spare" }, { usage: TOKENS });
    send(journal, { session: "warm" }, { usage: TOKENS });
    send(journal, { session: "rebuilt", model: "composer-2.5" }, { outcome: "failed" });
    journal.failed(ORIGIN, new CursorxError("quota", "Spent."));
  }

  test("sums by day, host and model, with tokens only where Cursor counted", () => {
    using box = sandbox();
    week(box.env);
    const usage = { inputTokens: 2, outputTokens: 4, cacheReadTokens: 6, cacheWriteTokens: 0 };
    const today = { day: "2027-01-02", host: "pi", failures: 1 };
    expect(usageRows(box.env, 1)).toEqual([
      { ...today, model: "composer-2.5", prompts: 1, warm: 0, spare: 0, rebuilt: 1, sentBytes: 100, toolCalls: 2 },
      {
        ...today,
        model: "composer-2.5-fast",
        prompts: 2,
        warm: 1,
        spare: 1,
        rebuilt: 0,
        sentBytes: 200,
        toolCalls: 4,
        usage,
      },
    ]);
    expect(usageRows(box.env, 2)[0]).toMatchObject({ day: "2027-01-01", host: "repl", prompts: 1 });
    expect(journalFigures(box.env, "other")).toMatchObject({
      conversation: { prompts: 1 },
      today: { prompts: 3 },
      lastHour: { prompts: 4 },
    });
  });

  test.each([
    [2, {}, ["rebuilt", undefined]],
    [9, { host: "repl" }, ["new"]],
    [3, { conversation: "chat" }, ["warm", "rebuilt", undefined]],
    [9, { conversation: "%" }, []],
    [9, { failed: true }, ["rebuilt", undefined]],
  ])("gives the latest %d rows of %j, oldest first", (count, filter, sessions) => {
    using box = sandbox();
    week(box.env);
    expect(latestRows(box.env, count, filter).map(({ session }) => session)).toEqual(sessions);
  });

  test("this process's totals leave out other processes, and an earlier one with its id", () => {
    using box = sandbox();
    const journal = new Journal(box.env, 0);
    for (const sentBytes of [1, 2, 4]) send(journal, { sentBytes });
    writeJournal(journalPath(box.env), 0, (database) =>
      database.exec("UPDATE journal SET pid = 1 WHERE id = 1; UPDATE journal SET time = 1 WHERE id = 2"),
    );
    expect(ownTotals(box.env)).toMatchObject({ prompts: 1, sentBytes: 4 });
  });

  test("creates nothing", () => {
    using box = sandbox();
    expect([latestRows(box.env, 9), usageRows(box.env, 9)]).toEqual([[], []]);
    expect(existsSync(dirname(journalPath(box.env)))).toBe(false);
  });

  test("follows each row once, when its turn is over, also into a new file", () => {
    using box = sandbox();
    const journal = new Journal(box.env, 0);
    const follower = rowFollower(box.env, 1, {});
    const next = () => follower().map(({ conversation }) => conversation);
    const slow = journal.prompt({ ...START, conversation: "slow" });
    for (const conversation of ["old", "latest"]) send(journal, { conversation });
    expect(next()).toEqual(["latest"]);

    send(journal, { conversation: "quick" });
    expect([next(), next()]).toEqual([["quick"], []]);
    slow.end(END);
    expect([next(), next()]).toEqual([["slow"], []]);

    rmSync(journalPath(box.env));
    send(journal, { conversation: "anew" });
    expect(next()).toEqual(["anew"]);
  });
});
