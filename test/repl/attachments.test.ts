import { expect, test } from "bun:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attachments } from "../../src/repl/attachments.ts";
import { PNG } from "../agent/fixtures.ts";
import { sandbox } from "../support/sandbox.ts";

test.each([
  ["Read @a.txt, then (@a.txt).", ["a.txt"]],
  ['@"my notes.md" and @my\\ notes.md', ["my notes.md"]],
  ["@~/home.txt", ["~/home.txt"]],
  ["me@a.txt, @types/node, @src and @a.txt/below", []],
])("%j attaches %j", (text, expected) => {
  using box = sandbox();
  mkdirSync(join(box.workspace, "src"));
  for (const file of ["a.txt", "my notes.md", "../home/home.txt"]) writeFileSync(join(box.workspace, file), "x");
  expect([...attachments(text, box.workspace, box.env).keys()]).toEqual(expected);
});

test("text comes without its byte-order mark, and an image as an image", () => {
  using box = sandbox();
  writeFileSync(join(box.workspace, "a.txt"), "\ufeffcafé");
  writeFileSync(join(box.workspace, "shot"), PNG);
  expect([...attachments("@a.txt @shot", box.workspace, box.env).values()]).toEqual([
    { type: "text", text: expect.stringContaining('"a.txt">\ncafé\n') },
    { type: "image", mimeType: "image/png", data: PNG.toBase64() },
  ]);
});

test.each([
  ["neither UTF-8 text nor an image", Buffer.from("café", "latin1")],
  ["neither UTF-8 text nor an image", Buffer.from("text", "utf16le")],
  ["over 1 MB", "x".repeat(2 ** 20 + 1)],
])("refuses a file that is %s", (reason, content) => {
  using box = sandbox();
  writeFileSync(join(box.workspace, "file"), content);
  expect(() => attachments("@file", box.workspace, box.env)).toThrow(`Cannot attach file: it is ${reason}`);
});
