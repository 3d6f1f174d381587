import { expect, test } from "bun:test";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { PromptHistory } from "../../src/repl/input/history.ts";
import { sandbox } from "../support/sandbox.ts";

async function loaded(box, content) {
  const path = join(box.home, ".local/state/cursorx/history.jsonl");
  mkdirSync(dirname(path), { recursive: true });
  if (content) writeFileSync(path, content);
  const history = new PromptHistory(box.env);
  await history.load();
  return { history, path };
}

test("keeps what two terminals add, without repeats or lines that start with a space", async () => {
  using box = sandbox();
  const [{ history: one }, { history: two }] = [await loaded(box), await loaded(box)];
  for (const entry of ["a\nb", "a\nb", " secret"]) await one.add(entry);
  await two.add("c");
  expect((await loaded(box)).history.entries).toEqual(["a\nb", "c"]);
});

test("skips damaged lines", async () => {
  using box = sandbox();
  expect((await loaded(box, '"a"\r\n"cut\n42\n}\n"b"\n')).history.entries).toEqual(["a", "b"]);
});

test("does not grow for ever", async () => {
  using box = sandbox();
  const { history, path } = await loaded(box, Array.from({ length: 2001 }, (_, index) => `"${index}"\n`).join(""));
  expect([history.entries.length, history.entries.at(-1)]).toEqual([1000, "2000"]);
  expect(readFileSync(path, "utf8")).toStartWith('"1001"\n');
});

test("a prompt that follows a torn line is kept", async () => {
  using box = sandbox();
  await (await loaded(box, '"a"\n"cut')).history.add("b");
  expect((await loaded(box)).history.entries).toEqual(["a", "b"]);
});
