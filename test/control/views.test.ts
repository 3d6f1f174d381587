import { expect, test } from "bun:test";
import { logTable } from "../../src/commands/logs.ts";
import { runningTable } from "../../src/commands/ps.ts";
import { usageReport } from "../../src/commands/usage.ts";
import { createStyle } from "../../src/terminal/style.ts";

const terminal = (columns) => createStyle({ isTTY: true, columns }, { NO_COLOR: "1" });
const WHO = { host: "opencode", model: "claude-4.6-opus-high-thinking-fast", cwd: `/home/me/${"项目".repeat(30)}/app` };
const ID = "ses_0123456789abcdefghijklmnop";
const FIGURES = { sentBytes: 123_400, toolCalls: 12, firstTokenMs: 999, ms: 100_000 };
const HOW = { effort: "minimal", purpose: "correction", session: "rebuilt", why: "launchChanged" };
const ROW = { ...WHO, ...FIGURES, ...HOW, time: 0, conversation: ID, outcome: "failed", error: "model_unavailable" };
const TOKENS = { inputTokens: 12e6, outputTokens: 12e5, cacheReadTokens: 123e6, cacheWriteTokens: 12e5 };
const DAY = { ...WHO, ...FIGURES, day: "2027-01-05", prompts: 1200, warm: 600, spare: 120, failures: 1, usage: TOKENS };
const ENTRY = { ...WHO, id: ID, state: "awaitingTools", since: Date.now(), pid: 4_000_000 };

test.each([80, 81, 100, 140])("in %d columns every view fits, and keeps a model's tier and a path's end", (columns) => {
  const style = terminal(columns);
  const views = [logTable(style).lines([ROW]), usageReport([DAY], style), runningTable([ENTRY], "/home/me", style)];
  expect(views.flat().filter((line) => Bun.stringWidth(line) > columns)).toEqual([]);
  for (const lines of views) expect(lines.join("\n")).toContain("-fast");
  expect(views[0].join("\n")).toMatch(/rebuilt \(launchChanged\) +123\.4 KB +12/);
  expect(views[2].join("\n")).toMatch(/ ~\/项目.*….*目\/app\b/);
});

test("the sum of the prompts says in plain words how many found Cursor running", () => {
  expect(usageReport([DAY], createStyle({}, {}))).toContain(
    "1,200 prompts, of which 50% found a warm session, and 10% one started ahead.",
  );
});

test("in a pipe a row is one line, and nothing is cut", () => {
  const [, line, more] = runningTable([ENTRY], "/", createStyle({}, {}));
  expect([line.split(/ +/).slice(0, 4), more]).toEqual([[ID, WHO.host, WHO.cwd, WHO.model], undefined]);
});

test("a followed table repeats its headings only when its columns move", () => {
  const table = logTable(terminal(200));
  const narrow = { ...ROW, host: "pi" };
  expect([narrow, narrow, ROW, narrow].map((row) => table.lines([row]).length)).toEqual([2, 1, 2, 1]);
});
