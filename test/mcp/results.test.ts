import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { MAX_RESULT_CHARACTERS, toResult } from "../../src/mcp/results.ts";

const text = fc.tuple(fc.constantFrom("a", '"', "\0", "😀"), fc.nat(12_000)).map(([unit, count]) => unit.repeat(count));
const list = (entry) => fc.nat(300).map((count) => Array(count).fill(entry));
const task = fc.record({
  answer: text,
  diff: text,
  findings: list({ file: "a.ts", line: 1, severity: "low", message: "Wrong" }),
  files: list({ path: "src/a.ts", added: 1, removed: 2 }),
  refused: fc.array(text, { maxLength: 2 }),
});

test("a result of any size fits, the same as text and as structure, and whatever was cut is in a file", async () => {
  const property = fc.asyncProperty(fc.array(task, { minLength: 1, maxLength: 6 }), async (bodies) => {
    const files = new Map();
    const keep = async (session, name, content) => {
      const path = `/home/somebody/.local/state/cursorx/sessions/${session}.task/${name}`;
      return files.set(path, content) && path;
    };
    const tasks = bodies.map((body, index) => ({ session: `s${index}`, state: "completed", model: "auto", ...body }));
    const { content, structuredContent } = await toResult({ tasks }, keep);

    expect(content[0].text.length).toBeLessThan(MAX_RESULT_CHARACTERS);
    expect(JSON.parse(content[0].text)).toEqual(structuredContent);
    for (const [index, { full = {}, ...shown }] of structuredContent.tasks.entries()) {
      for (const [field, path] of Object.entries(full))
        shown[field] = path.endsWith(".json") ? JSON.parse(files.get(path)) : files.get(path);
      expect(shown).toEqual(tasks[index]);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});
