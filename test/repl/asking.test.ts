import { expect, test } from "bun:test";
import { PassThrough } from "node:stream";
import { Asker } from "../../src/repl/asking.ts";
import { Screen } from "../../src/repl/display/screen.ts";
import { Keyboard } from "../../src/repl/input/keyboard.ts";
import { styleOf } from "../../src/terminal/style.ts";
import { VirtualTerminal } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";

test("a request that comes in the middle of a word is not answered by the rest of it", async () => {
  const window = new VirtualTerminal();
  const input = Object.assign(new PassThrough(), { setRawMode() {} });
  const keyboard = new Keyboard(input, window);
  const asker = new Asker({ screen: new Screen(window), keyboard, style: styleOf(window, {}), env: {} }, () => {});

  input.emit("data", "oka");
  const allowed = asker.hooks.onPermission({ kind: "shell", title: "rm a" }, { signal: new AbortController().signal });
  await new Promise(setImmediate);
  input.emit("data", "y\r");
  expect(keyboard.backlog.map(({ text }) => text).join("")).toBe("okay");

  await until(() => window.text.includes("y yes"));
  input.emit("data", "n\r");
  expect(await allowed).toBe(false);
});
