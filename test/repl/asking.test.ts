import { expect, test } from "bun:test";
import { PassThrough } from "node:stream";
import { Asker } from "../../src/repl/asking.ts";
import { Screen } from "../../src/repl/display/screen.ts";
import { Keyboard } from "../../src/repl/input/keyboard.ts";
import { createStyle } from "../../src/terminal/style.ts";
import { VirtualTerminal } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";

function asking() {
  const window = new VirtualTerminal();
  const input = Object.assign(new PassThrough(), { setRawMode() {} });
  const keyboard = new Keyboard(input, window);
  const asker = new Asker({ screen: new Screen(window), keyboard, style: createStyle(window, {}), env: {} }, () => {});
  const ask = (request) =>
    asker.hooks.onPermission({ kind: "shell", title: "rm a", ...request }, { signal: new AbortController().signal });
  return { window, input, keyboard, ask };
}

test("a request that comes in the middle of a word is not answered by the rest of it", async () => {
  const { window, input, keyboard, ask } = asking();
  input.emit("data", "oka");
  const allowed = ask();
  await new Promise(setImmediate);
  input.emit("data", "y\r");
  expect(keyboard.backlog.map(({ text }) => text).join("")).toBe("okay");

  await until(() => window.text.includes("y yes"));
  input.emit("data", "n\r");
  expect(await allowed).toBe(false);
});

test("a key alone answers, and the rest of its word does not become the next prompt", async () => {
  const { window, input, keyboard, ask } = asking();
  const allowed = ask();
  await until(() => window.text.includes("y yes"));
  input.emit("data", "y");
  expect(await allowed).toBe(true);

  input.emit("data", "es\rnext");
  expect(keyboard.backlog.map(({ text }) => text)).toEqual([..."next"]);
});

test("a command is shown with its line ends, which its title lacks", async () => {
  const { window, input, ask } = asking();
  const allowed = ask({ title: "`echo # note rm a`", call: { arguments: { command: "echo # note\nrm a" } } });
  await until(() => window.text.includes("y yes"));
  input.emit("data", "n\r");
  expect([await allowed, window.text]).toEqual([false, expect.stringContaining("`echo # note\n  rm a`")]);
});

test("the first key of a sentence is no answer", async () => {
  const { window, input, ask } = asking();
  const allowed = ask();
  await until(() => window.text.includes("y yes"));
  input.emit("data", "add a test");

  expect(await Promise.race([allowed, Bun.sleep(600)])).toBeUndefined();
  input.emit("data", "\x15n");
  expect(await allowed).toBe(false);
});
