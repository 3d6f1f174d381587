import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { REDACTED, withoutKeys } from "../../src/wire/secrets.ts";

const KEY = "key_keke0123456789";
const delta = (text) => JSON.stringify({ update: { content: { type: "text", text } } });
const textOf = (line) => JSON.parse(line).update?.content.text ?? "";

async function* oneByOne(lines) {
  for (const line of lines) yield [line];
}
const filter = async (lines) => (await Array.fromAsync(withoutKeys(oneByOne(lines), [KEY]))).flat();

test("a key goes however it is cut, and the rest of the text and every line stay", async () => {
  const words = fc.array(fc.constantFrom(KEY, "key_ke", "k", " ", '"', "\n", "é😀", "\\"), { maxLength: 8 });
  const sizes = fc.array(fc.integer({ min: 1, max: 12 }), { minLength: 1 });
  const property = fc.asyncProperty(words, sizes, async (parts, lengths) => {
    const [text, pieces] = [parts.join(""), []];
    const letters = Array.from(text);
    while (letters.length > 0) pieces.push(letters.splice(0, lengths[pieces.length % lengths.length]).join(""));

    const lines = await filter(pieces.map(delta));

    expect([lines.map(textOf).join(""), lines.length]).toEqual([text.replaceAll(KEY, REDACTED), pieces.length]);
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test("another message keeps its place, and the key's rest still goes", async () => {
  const other = JSON.stringify({ rawOutput: { stdout: `K=${KEY}` } });
  const lines = await filter([delta("key_"), other, delta(`${KEY.slice(4)}.`)]);
  expect(lines).toEqual([delta("key_"), other.replace(KEY, REDACTED), delta(`${REDACTED}.`)]);
});

test("text that ends like a key's first letter does not wait for more", async () => {
  async function* stalled() {
    yield [delta("ok")];
    await new Promise(() => {});
  }
  const { value } = await withoutKeys(stalled(), [KEY])[Symbol.asyncIterator]().next();
  expect(value).toEqual([delta("ok")]);
});
