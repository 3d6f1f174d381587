import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { LineSplitter, readLines } from "../../src/wire/lines.ts";

function split(bytes: Buffer, cuts: number[] = [], limit?: number) {
  const splitter = new LineSplitter(limit);
  const edges = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  const lines = edges.slice(1).flatMap((edge, index) => splitter.push(bytes.subarray(edges[index], edge)));
  return [...lines, ...splitter.end()];
}

test.each([
  ["LF", "a\nb\n", ["a", "b"]],
  ["CRLF", "a\r\nb\r\n", ["a", "b"]],
  ["a last line without a newline", "a\nb", ["a", "b"]],
  ["empty lines", "\n\r\na\n\n", ["a"]],
  ["a byte-order mark", "\uFEFFa\n", ["a"]],
  ["separators that are not newlines", "a\u2028b\rc\n", ["a\u2028b\rc"]],
  ["characters of several bytes", "é漢👩‍💻\n🎉", ["é漢👩‍💻", "🎉"]],
  ["nothing", "", []],
])("takes %s, wherever the chunks are cut", (_, text, lines) => {
  const bytes = Buffer.from(text);
  for (let cut = 0; cut <= bytes.length; cut++) expect(split(bytes, [cut])).toEqual(lines);
  expect(split(bytes, [...bytes.keys()])).toEqual(lines);
});

const anyBytes = fc
  .array(fc.oneof(fc.constantFrom(10, 13, 0xf0, 0x9f, 0x8e, 0x89), fc.nat(255)), { maxLength: 200, size: "max" })
  .map((bytes) => Buffer.from(bytes));

test("any bytes, cut anywhere, give the lines of the whole text", async () => {
  await fc.assert(
    fc.property(anyBytes, fc.array(fc.nat()), (bytes, cuts) => {
      const lines = bytes.toString().split("\n");
      expect(split(bytes, cuts)).toEqual(lines.map((line) => line.replace(/^\uFEFF|\r$/g, "")).filter(Boolean));
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("refuses exactly the inputs that hold a line over the limit", async () => {
  await fc.assert(
    fc.property(fc.array(fc.nat(12)), fc.array(fc.nat()), (lengths, cuts) => {
      const lines = lengths.map((length) => "x".repeat(length));
      const run = () => split(Buffer.from(lines.join("\n")), cuts, 10);
      if (lengths.some((length) => length > 10)) expect(run).toThrow("longer than the limit of 10 bytes");
      else expect(run()).toEqual(lines.filter(Boolean));
    }),
    { seed: 2, numRuns: 500 },
  );
});

test("an endless line is refused without waiting for its end", async () => {
  async function* endless() {
    for (;;) yield Buffer.alloc(1024, "x");
  }
  await expect(Array.fromAsync(readLines(endless(), 1 << 20))).rejects.toMatchObject({ code: "protocol" });
});

test("reads a stream in one batch for each chunk that ends a line", async () => {
  async function* chunks() {
    for (const text of ["a\nb\nc", "d", "\ne"]) yield Buffer.from(text);
  }
  expect(await Array.fromAsync(readLines(chunks()))).toEqual([["a", "b"], ["cd"], ["e"]]);
});
