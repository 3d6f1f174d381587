import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { Markdown } from "../../src/repl/display/markdown.ts";
import { Prose, thinking } from "../../src/repl/display/prose.ts";
import { createStyle } from "../../src/terminal/style.ts";

const plain = createStyle({ isTTY: true, columns: 60 }, { NO_COLOR: "1" });
const coloured = createStyle({ isTTY: true, columns: 60 }, {});

const DOCUMENT = `# Title

A **bold** start, and a line that is long enough to be wrapped at least once.

7. one
9. two

   still *two*

\`\`\`sh
first

# not a heading
\`\`\`

| a | b |
|---|--:|
| \`a || b\` | 2 |
| a wider cell | 30 | extra |

> The end.`;

function streamed(chunks, renderer = new Markdown(plain), room = 5) {
  const prose = new Prose(renderer);
  const settled = chunks.flatMap((chunk) => {
    prose.push(chunk);
    return prose.take(room).settled;
  });
  return [...settled, ...prose.end()];
}

test("renders a document", () => {
  expect(streamed([DOCUMENT]).join("\n")).toBe(`Title

A bold start, and a line that is long enough to be wrapped
at least once.

  7. one
  9. two

     still two

┌─ sh
│ first
│ 
│ # not a heading
└─

┌──────────────┬────┬───────┐
│ a            │  b │       │
├──────────────┼────┼───────┤
│ a || b       │  2 │       │
│ a wider cell │ 30 │ extra │
└──────────────┴────┴───────┘

│ The end.`);
});

test("renders the same however the text is cut and however low the window is", async () => {
  const text = `${DOCUMENT}\n\n${"long ".repeat(2000)}\n${"🙂".repeat(3000)}`;
  const whole = streamed([text]);
  const cuts = fc.uniqueArray(fc.oneof(fc.nat(DOCUMENT.length), fc.nat(text.length)), { maxLength: 60, size: "max" });
  await fc.assert(
    fc.property(cuts, fc.integer({ min: 2, max: 20 }), (points, room) => {
      const edges = [0, ...points.sort((a, b) => a - b), text.length];
      const chunks = edges.slice(1).map((end, index) => text.slice(edges[index], end));
      expect(streamed(chunks, new Markdown(plain), room)).toEqual(whole);
    }),
    { seed: 6, numRuns: 20 },
  );
});

test.each([
  "pkg/__init__.py and __main__ and _private_",
  "src/**/*.ts and lib/**/*.js",
  "**/*.ts or dist/** or *.md and *.txt",
  String.raw`C:\Users\me\.cache and \\server\_share\*.log`,
  "f(*args, **kwargs) is 2*3*4 or a * b * c or 2**8 + 2**9",
  "char *p = (char*) q;",
  "~/a and ~/b take ~5 to ~7 s",
  "Array<string> and <div>x</div> and a &amp;&amp; b",
  "handlers[0](event) in app/[id]/page.tsx",
  "https://example.com/a_b_c?x=*y*",
  "[1]: notes.md",
  "#include <a.h>",
  ">>> print(1)",
  "    echo `date` **now**",
  "| not | a table |",
  "$5 or $x_1$ ends in \\",
  `find . -name "*test*" -o -name '*spec*'`,
  `https://example.com/${"long/".repeat(20)}`,
])("leaves %j as it is", (line) => {
  for (const style of [plain, coloured]) expect(streamed([line], new Markdown(style))).toEqual([line]);
});

test.each([
  ["**Note:** see `a**b**` and ``c`d``.", "Note: see a**b** and c`d."],
  ["**`__init__.py`**, *not* ***this***", "__init__.py, not this"],
  ["请看**这里**，好", "请看这里，好"],
  ["[the docs](https://a.b/c_d_e)", "the docs (https://a.b/c_d_e)"],
  ["[https://a.b](https://a.b)", "https://a.b"],
  ["- [x] 007\n  * two\n+ plus", "  • [x] 007\n    • two\n  + plus"],
  ["a **`--flag`**-style, **bold**er **注意：**这是 **.env**", "a --flag-style, **bold**er 注意：这是 .env"],
  ["[Foo](https://a.b/Foo_(bar)) at [a.b](https://a.b/)", "Foo (https://a.b/Foo_(bar)) at https://a.b/"],
  ["> - one\n> ```js\n> a = `**b**`\n> ```\n> > two", "│   • one\n│ ┌─ js\n│ │ a = `**b**`\n│ └─\n│ │ two"],
  ["1. Run:\n   ```\n   make\n   ```", "  1. Run:\n     ┌─\n     │ make\n     └─"],
  ["* * *", "─".repeat(40)],
  ["## C# and issue #", "C# and issue #"],
  ["````md\n```\n**a**\n```\n````", "┌─ md\n│ ```\n│ **a**\n│ ```\n└─"],
])("shows %j as %j", (source, expected) => {
  for (const style of [plain, coloured]) {
    expect(Bun.stripANSI(streamed([source], new Markdown(style)).join("\n"))).toBe(expected);
  }
});

test("colours code and changes none of it", async () => {
  const code = fc.string({ unit: fc.constantFrom(..."ab \"'\\/*&;<#~`é漢", "const ", "&lt;"), maxLength: 80 });
  const shown = (line) => streamed([`\`\`\`ts\n ${line};\n\`\`\``], new Markdown(coloured))[1];
  expect(shown("const a")).toContain("\x1b[35mconst");
  await fc.assert(
    fc.property(code, (line) => void expect(Bun.stripANSI(shown(`x${line}`))).toBe(`│  x${line};`)),
    { seed: 1, numRuns: 200 },
  );
});

test("a table wraps its long cells, and a stray backtick merges none", () => {
  const rows = [`| \`--mode\` | ${"Chooses the way. ".repeat(4)}|`, "| a`b | c`d |", "| 中文 | one<br>`<br>` |"];
  expect(streamed([`| Flag | Does |\n|-|-|\n${rows.join("\n")}`]).join("\n")).toBe(`\
┌────────┬─────────────────────────────────────────────────┐
│ Flag   │ Does                                            │
├────────┼─────────────────────────────────────────────────┤
│ --mode │ Chooses the way. Chooses the way. Chooses the   │
│        │ way. Chooses the way.                           │
├────────┼─────────────────────────────────────────────────┤
│ a\`b    │ c\`d                                             │
├────────┼─────────────────────────────────────────────────┤
│ 中文   │ one                                             │
│        │ <br>                                            │
└────────┴─────────────────────────────────────────────────┘`);
});

test("a table that is wider than the window keeps every cell", () => {
  const path = "src/some/folder/with/a/long/name/file.ts";
  expect(streamed([`| File | Other |\n|-|-|\n| ${path} | ${path} |\n| a \\| b | |`])).toEqual([
    ...[`File: ${path}`, `Other: ${path}`, ""],
    ...["File: a | b", "Other: "],
  ]);
});

test("shows an unfinished line at once, and settles it at its end", () => {
  const prose = new Prose(new Markdown(plain));
  prose.push("Some **bo");
  expect(prose.take(10)).toEqual({ settled: [], open: ["Some **bo"] });
  prose.push("ld**\n\nNext");
  expect(prose.take(10)).toEqual({ settled: ["Some bold"], open: ["", "Next"] });
});

test.each([
  ["table", "| a | b |\n|-|-|\n", "| 1 | 2 |\n"],
  ["list", "", "- item\n"],
  ["line", "", "some words "],
])("the work for a frame does not grow with a streamed %s", (_, opening, piece) => {
  const work = (count) => {
    let painted = 0;
    const prose = new Prose(new Markdown({ ...plain, paint: (_tone, text) => (painted++, text) }));
    prose.push(opening);
    for (let frame = 0; frame < count; frame++) {
      prose.push(`${piece.replace(/\w+/, "`$&`")}`.repeat(40));
      prose.take(10);
    }
    prose.end();
    return painted;
  };
  expect(work(200) / work(20)).toBeLessThan(13);
});

test.each([new Markdown(plain), thinking(plain)])("no control character survives, even if split", (renderer) => {
  const chunks = ["a\x1b", "]0;title\x07b\x1b[2J\r\x9b1m &#27;[2J &#155;2J &#7; &#13; [x](&#27;c)", "\n\nz"];
  const text = streamed(chunks, renderer).join("");
  expect(text).not.toMatch(/\p{Cc}/u);
  expect(text).toContain("ab");
});

test("thinking is dimmed, and marked where there is no colour", () => {
  expect(streamed(["Hm"], thinking(coloured))).toEqual(["\x1b[2m┊ Hm\x1b[22m"]);
  expect(streamed(["Hm"], thinking(plain))).toEqual(["┊ Hm"]);
});
