import { expect, test } from "bun:test";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { EventLogReader, EventLogWriter } from "../../src/tasks/event-log.ts";
import { sandbox } from "../support/sandbox.ts";

const BOUNDS = { fileBytes: 200, files: 3 };
const text = (number) => ({ type: "text", text: `é ${number}` });

test("a reader that keeps up gets every event across files, while the log stays bounded", async () => {
  using box = sandbox();
  const prefix = join(box.workspace, "1");
  using writer = new EventLogWriter(prefix, BOUNDS);
  const reader = new EventLogReader(prefix);
  const [written, seen] = [[], await Array.fromAsync(reader.read())];
  for (let number = 0; number < 100; number++) {
    writer.add((written[number] = text(number)));
    if (number % 9 === 0) seen.push(...(await Array.fromAsync(reader.read())));
  }

  expect(seen).toEqual(written);
  expect(readdirSync(box.workspace)).toHaveLength(BOUNDS.files);
});

test("a late reader is told of the gap, and gets the rest", async () => {
  using box = sandbox();
  const prefix = join(box.workspace, "1");
  using writer = new EventLogWriter(prefix, BOUNDS);
  for (let number = 0; number < 100; number++) writer.add(text(number));

  const [gap, ...rest] = await Array.fromAsync(new EventLogReader(prefix).read());
  expect(gap).toEqual({ type: "notice", text: expect.stringContaining("left out") });
  expect(rest.length).toBeGreaterThan(10);
  expect(rest).toEqual(rest.map((_, index) => text(100 - rest.length + index)));
});

test.each([
  ["an output", (bulk) => ({ type: "tool", call: { id: "a", status: "completed", output: bulk } })],
  ["an argument", (bulk) => ({ type: "permission", request: { call: { arguments: { content: bulk } } } })],
  ["a text", (bulk) => ({ type: "text", text: bulk })],
])("%s too large for a file is cut short, with a notice", async (_, holding) => {
  using box = sandbox();
  const prefix = join(box.workspace, "1");
  using writer = new EventLogWriter(prefix, { fileBytes: 6400, files: 3 });
  writer.add(holding("語".repeat(3000)));
  writer.add({ type: "todos", todos: Array(3000).fill({ id: "a" }) });

  const cut = { type: "notice", text: expect.stringContaining("too large") };
  expect(await Array.fromAsync(new EventLogReader(prefix).read())).toEqual([holding(`${"語".repeat(100)}…`), cut, cut]);
  expect(readdirSync(box.workspace).filter((file) => statSync(join(box.workspace, file)).size > 6400)).toEqual([]);
});
