import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { markdown, Prose, thinking } from "../../src/repl/display/prose.ts";
import { styleOf } from "../../src/repl/display/style.ts";

const plain = styleOf({ isTTY: true, columns: 40 }, { NO_COLOR: "1" });

const DOCUMENT = `# Title

A **bold** start, and a line that is long enough to be wrapped at least once.

1. one
2. two

   still two

\`\`\`sh
first

# not a heading
${"echo line\n".repeat(12)}\`\`\`

| a | b |
|---|---|
${"| 1 | 2 |\n".repeat(6)}| a wider cell | 3 |

The end.`;

function streamed(chunks, room, render = markdown, style = plain) {
  const prose = new Prose(render, style);
  const settled = chunks.flatMap((chunk) => {
    prose.push(chunk);
    return prose.take(room).settled;
  });
  return [...settled, ...prose.end()];
}

test("renders the same however the text is cut and however low the window is", async () => {
  const whole = streamed([DOCUMENT], Infinity);
  expect(whole.join("\n")).toContain("| first\n| \n| # not a heading");
  expect(whole).toContain("| 1            | 2   |");
  const cuts = fc.uniqueArray(fc.nat(DOCUMENT.length), { maxLength: 200, size: "max" });
  await fc.assert(
    fc.asyncProperty(cuts, fc.integer({ min: 4, max: 20 }), async (points, room) => {
      const edges = [0, ...points.sort((a, b) => a - b), DOCUMENT.length];
      const chunks = edges.slice(1).map((end, index) => DOCUMENT.slice(edges[index], end));
      expect(streamed(chunks, room)).toEqual(whole);
    }),
    { seed: 6, numRuns: 60 },
  );
});

test("shows an unfinished block at once, and settles it when the next begins", () => {
  const prose = new Prose(markdown, plain);
  prose.push("Some **bo");
  expect(prose.take(10)).toEqual({ settled: [], open: ["Some **bo"] });
  prose.push("ld**\n\nNext");
  expect(prose.take(10)).toEqual({ settled: ["Some bold", ""], open: ["Next"] });
});

test("keeps a line break, and adds nothing to code", () => {
  expect(streamed(["a: 1\nb: 2\n```\ncode\n```"], 9).join("\n")).toMatch(/^a: 1\nb: 2\n+\+-\n\| code\n/);
});

test("shows the sources that an answer lists as link definitions", () => {
  expect(streamed(["See [1].\n\n[1]: a.md\n\n- [b]: c"], 9).join("\n")).toMatch(
    /^See \[1\]\.\n\n\[1\]: a\.md\n\n.*\[b\]: c$/,
  );
});

test("a long code block scrolls out as it comes", () => {
  const prose = new Prose(markdown, plain);
  prose.push(`\`\`\`\n${"x\n".repeat(50)}`);
  const { settled, open } = prose.take(5);
  expect([settled.length, open.length]).toEqual([47, 5]);
});

test.each([markdown, thinking])("no control character survives, split or spelled as an entity", (render) => {
  const chunks = ["a\x1b", "]0;title\x07b\x1b[2J\r\x9b1m &#27;[2J &#155;2J &#7; &#13; [x](&#27;c)", "\n\nz"];
  const text = streamed(chunks, 5, render).join("");
  expect(text).not.toMatch(/\p{Cc}/u);
  expect(text).toContain("ab");
});

test("thinking is dimmed, and marked where there is no colour", () => {
  expect(streamed(["Hm"], 5, thinking, styleOf({ isTTY: true }, {}))).toEqual(["\x1b[2m┊ Hm\x1b[22m"]);
  expect(streamed(["Hm"], 5, thinking)).toEqual(["┊ Hm"]);
});
