import { expect, test } from "bun:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { findMentions } from "../../src/repl/input/mentions.ts";
import { complete } from "../../src/repl/completion.ts";
import { Screen } from "../../src/repl/display/screen.ts";
import { Keyboard } from "../../src/repl/input/keyboard.ts";
import { readLine } from "../../src/repl/input/line-editor.ts";
import { afterEditing, inert, literal } from "../../src/repl/input/paste.ts";
import { slashCommand } from "../../src/repl/slash-commands.ts";
import { createStyle } from "../../src/terminal/style.ts";
import { sandbox } from "../support/sandbox.ts";
import { KEY, pasted, VirtualTerminal } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";

function editor(request = {}, window = new VirtualTerminal()) {
  const input = Object.assign(new PassThrough(), { setRawMode() {} });
  const screen = new Screen(window);
  const terminal = { screen, keyboard: new Keyboard(input, window), style: createStyle(window, {}), env: {} };
  const line = readLine(terminal, { marker: "> ", signal: new AbortController().signal, ...request });
  return { line, window, screen, type: (keys) => input.write(keys) };
}

test.each([
  ["inserts at the cursor", `ac${KEY.left}b`, "abc"],
  ["deletes a whole emoji", "a👍🏽👨‍👩‍👧\x7f\x7fb", "ab"],
  ["steps over a letter with its accent", `e\u0301${KEY.left}x`, "xe\u0301"],
  ["moves to both ends", "b\x01a\x05c", "abc"],
  ["moves by words", "one three\x1bbtwo \x1bf!", "one two three!"],
  ["cuts a word and puts it back", "one two\x17\x01\x19", "twoone "],
  ["cuts to each end of the line", `abcd${KEY.left}\x0b${KEY.left}\x15`, "c"],
  ["deletes forwards with Ctrl-D", `ab\x01${KEY.ctrlD}`, "b"],
  ["discards the line on Ctrl-C", `old${KEY.ctrlC}new`, "new"],
  ["breaks lines with Alt-Enter or a backslash", "a\x1b\rb\\\rc", "a\nb\nc"],
  ["moves between lines before it goes to the history", `ab\x1b\rc${KEY.up}X`, "aXb\nc"],
  ["takes a paste as one entry", `${pasted("a\r\n\tb\rc\n")}d`, "a\n\tb\nc\nd"],
  ["obeys no key and no escape inside a paste", pasted("a\x03\x1b[31mb\x04"), "ab"],
  ["recalls the history", KEY.up + KEY.up + KEY.up, "first"],
  ["keeps the new entry while in the history", `new${KEY.up}${KEY.down}`, "new"],
  ["finds the latest entry that has a text, with Ctrl-R", "\x12S", "second"],
  ["goes further back with each Ctrl-R, and stays at the oldest", "\x12s\x12\x12", "first"],
  ["searches anew after Backspace", "\x12st\x7f", "second"],
  ["edits what a search has found", "\x12fir\x05!", "first!"],
  ["gives a search up, and keeps the draft", `new\x12fir${KEY.ctrlC}`, "new"],
  ["ignores keys that it does not know", "a\x1b[15~\x1b[5~b", "ab"],
])("%s", async (_, keys, expected) => {
  const { line, type } = editor({ history: ["first", "second"] });
  type(`${keys}\r`);
  expect(await line).toBe(expected);
});

test.each([
  ["typed", "see @a", 1],
  ["typed before a pasted path", `see @${pasted("a")}`, 1],
  ["pasted", pasted("see @a"), 0],
  ["pasted, cut and put back", `${pasted("@a")}\x15see \x19`, 0],
])("a mention that is %s", async (_, keys, count) => {
  using box = sandbox();
  writeFileSync(join(box.workspace, "a"), "");
  const { line, window, type } = editor();
  type(keys);
  await until(() => window.text === "> see @a");
  type("\r");
  expect([literal(await line), findMentions(await line, box.workspace, {}).length]).toEqual(["see @a", count]);
});

test("a paste neither starts a command nor continues the line", async () => {
  const { line, type } = editor();
  type(`${pasted("/exit C:\\")}\r`);
  expect([literal(await line), slashCommand(await line)]).toEqual(["/exit C:\\", undefined]);
});

test("only a mention that was typed before the editor opened is one afterwards", () => {
  expect(afterEditing(`@a ${inert("@b")}`, "@b, @a @b @c").match(/@./g)).toEqual(["@a"]);
});

test("Ctrl-D on an empty line gives nothing", async () => {
  const { line, type } = editor();
  type(KEY.ctrlD);
  expect(await line).toBeUndefined();
});

test("folds wide characters, and keeps the cursor on its own", async () => {
  const { window, type } = editor({}, new VirtualTerminal(9));
  type(`ab漢字仮名${KEY.left}${KEY.left}`);
  await until(() => window.text === "> ab漢字\n  仮名");
  expect([window.row, window.column]).toEqual([1, 2]);
});

test("an entry taller than the window leaves nothing in the scrollback", async () => {
  const { line, window, screen, type } = editor({}, new VirtualTerminal(20, 5));
  screen.print(["earlier"]);
  const text = Array.from({ length: 30 }, (_, index) => `line ${index}`).join("\n");
  type(pasted(text));
  await until(() => window.text.endsWith("line 29"));
  type(KEY.up.repeat(29));
  await until(() => window.text.includes("> line 0"));
  type("\r");
  expect(await line).toBe(text);
  expect(window.text).toBe("earlier");
});

test("draws nothing while the window is resized, and then erases the frame as the window has folded it", async () => {
  const window = new VirtualTerminal(80);
  const screen = new Screen(window);
  screen.show(() => ({ lines: ["status", "x".repeat(70)], cursor: { row: 1, column: 40 } }));
  window.raw = "";
  for (const columns of [60, 20]) {
    window.columns = columns;
    screen.resized();
    screen.print([`at ${columns}`]);
  }
  expect(window.raw).toBe("");

  // The cursor is at the start of the line's third row.
  expect(await until(() => window.raw)).toStartWith("\x1b[3A");
  expect(window.raw).toContain("at 60\nat 20\nstatus\n");
});

test.each([
  ["/he\t", "/help "],
  ["/mo\t", "/mode"],
  ["/model co\t", "/model composer-2.5"],
  ["see @sr\tma\t", "see @src/main.ts"],
  ["see my\tn\t", "see my\\ notes/notes\\ 1.txt"],
  ["/export sr\t", "/export src/"],
  ["@.e\t", "@.env"],
  ["请看@sr\t", "请看@src/"],
  ["@nowhere/\t", "@nowhere/"],
])("completes %j", async (keys, expected) => {
  using box = sandbox();
  for (const folder of ["src", "my notes"]) mkdirSync(join(box.workspace, folder));
  for (const file of ["src/main.ts", "my notes/notes 1.txt", ".env"]) writeFileSync(join(box.workspace, file), "");
  const commands = { help: [], mode: [], model: ["composer-2.5", "composer-2.5-fast"], export: undefined };
  const { line, type } = editor({ complete: (before) => complete(before, { commands, cwd: box.workspace, env: {} }) });
  type(`${keys}\r`);
  expect(await line).toBe(expected);
});

test("lists the candidates when there are several", async () => {
  const { window, type } = editor({ complete: () => ({ word: "a", candidates: ["ab", "ac"] }) });
  type("a\t");
  await until(() => window.text === "> a\nab  ac");
  type("b");
  expect(await until(() => window.text === "> ab")).toBe(true);
});
