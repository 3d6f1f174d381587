import { expect, test } from "bun:test";
import { mkdirSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attach } from "../../src/agent/attachments.ts";
import { findMentions } from "../../src/repl/input/mentions.ts";
import { PNG } from "./fixtures.ts";
import { sandbox } from "../support/sandbox.ts";

const attached = (box, text, deny = []) =>
  attach(findMentions(text, box.workspace, box.env), { cwd: box.workspace, policy: { deny } }, box.env);

test.each([
  ["Read @a.txt, then (@a.txt).", ["a.txt", "a.txt"]],
  ['@"my notes.md" and @my\\ notes.md', ["my notes.md", "my notes.md"]],
  ["@~/home.txt @~\\home.txt", ["~/home.txt", "~\\home.txt"]],
  ["请看@a.txt。", ["a.txt"]],
  ["「@a.txt」と@笔记.mdを見て", ["a.txt", "笔记.md"]],
  ["@a.txt's line, “@a.txt”, @a.txt:12,@笔记.md…", ["a.txt", "a.txt", "a.txt", "笔记.md"]],
  ["me@a.txt, josé@a.txt, `@a.txt`, @types/node, @src and @a.txt/below", []],
  ["@a.txt.bak @a.txt-old @a.txt~ @a.txts", []],
])("%j mentions %j", (text, expected) => {
  using box = sandbox();
  mkdirSync(join(box.workspace, "src"));
  for (const file of ["a.txt", "my notes.md", "笔记.md", "../home/home.txt"]) {
    writeFileSync(join(box.workspace, file), "x");
  }
  expect(findMentions(text, box.workspace, box.env).map(({ name }) => name)).toEqual(expected);
});

test.each([
  ["\ufeffcafé", { type: "text", text: expect.stringContaining('"file">\ncafé\n') }],
  ["GIF89a is how a GIF begins", { type: "text", text: expect.stringContaining("GIF89a is") }],
  ["RIFF or WEBP?", { type: "text", text: expect.stringContaining("RIFF or") }],
  [PNG, { type: "image", mimeType: "image/png", data: PNG.toBase64() }],
])("a file is sent as what it is (%#)", async (content, part) => {
  using box = sandbox();
  writeFileSync(join(box.workspace, "file"), content);
  expect(await attached(box, "@file")).toEqual([part]);
});

test.each([
  ["not UTF-8 text", Buffer.from("café", "latin1")],
  ["not UTF-8 text", Buffer.from("text", "utf16le")],
  ["over 1 MB", "x".repeat(2 ** 20 + 1)],
])("refuses a file that is %s", async (reason, content) => {
  using box = sandbox();
  writeFileSync(join(box.workspace, "file"), content);
  await expect(attached(box, "@file")).rejects.toThrow(`Cannot attach file: it is ${reason}`);
});

test("refuses a huge image, and many files that are too much together", async () => {
  using box = sandbox();
  writeFileSync(join(box.workspace, "huge"), PNG);
  truncateSync(join(box.workspace, "huge"), 150 * 2 ** 20);
  writeFileSync(join(box.workspace, "a"), "x".repeat(2 ** 20));
  await expect(attached(box, "@huge")).rejects.toThrow("huge: it is larger than 20 MB");
  await expect(attached(box, "@a ".repeat(200))).rejects.toThrow("one prompt takes 8 MB of text");
});

test.each(["@.env", "@link", "@./secrets/key"])("refuses %s, which a Read rule denies", async (text) => {
  using box = sandbox();
  for (const folder of [".cursor", "secrets"]) mkdirSync(join(box.workspace, folder));
  writeFileSync(join(box.workspace, ".cursor/cli.json"), '{"permissions": {"allow": [], "deny": ["Read(.env)"]}}');
  for (const file of [".env", "secrets/key"]) writeFileSync(join(box.workspace, file), "secret");
  symlinkSync(".env", join(box.workspace, "link"));
  await expect(attached(box, text, ["Read(secrets/**)"])).rejects.toThrow(/the rule Read\(.*\) denies/);
});
