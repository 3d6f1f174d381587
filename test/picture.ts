/** Draws `docs/repl.svg`: the screen of the compiled REPL after a short task, with the stand-in as Cursor. */
import { join } from "node:path";
import { ROOT } from "../scripts/compile.ts";
import { binary } from "./support/binary.ts";
import { type ModelTurn, standIn } from "./support/stand-in/stand-in.ts";
import { type Cell, type Pen, Pty } from "./support/terminal.ts";

const COLUMNS = 84;
const [CELL_WIDTH, CELL_HEIGHT, MARGIN] = [8.4, 18, 20];
const FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";
const [BACKGROUND, FOREGROUND] = ["#15181e", "#dde2ea"];
/** For the codes 30 to 37. */
const COLORS = ["#7d8590", "#ff7b72", "#7ee787", "#e3b341", "#79c0ff", "#d2a8ff", "#56d4dd", FOREGROUND];

const PROJECT = {
  "package.json": JSON.stringify({ type: "module", scripts: { test: "node test.js" } }),
  "src/slug.js": `export function slug(title) {
  const words = title.toLowerCase().split(" ");
  return words.join("-");
}
`,
  "test.js": `import assert from "node:assert";
import { slug } from "./src/slug.js";
assert.equal(slug("Hello, World!"), "hello-world");
assert.equal(slug(" Top  10 "), "top-10");
console.log("2 tests passed");
`,
};

const ANSWER = `**Fixed.** \`slug()\` split only at spaces, so punctuation ended up in the URL.

| Title | Before | Now |
|---|---|---|
| Hello, World! | \`hello,-world!\` | \`hello-world\` |
`;

async function model(turn: ModelTurn): Promise<void> {
  await turn.read("src/slug.js");
  await turn.edit("src/slug.js", 'split(" ")', "match(/[a-z0-9]+/g) ?? []");
  const { ok, text } = await turn.shell("npm test --silent");
  if (!ok) throw new Error(`The project's test failed: ${text}`);
  await turn.say(ANSWER);
}

async function screenAfterTask(): Promise<readonly Cell[][]> {
  await using cli = standIn({ model });
  for (const [name, text] of Object.entries(PROJECT)) await Bun.write(join(cli.workspace, name), text);
  const argv = [await binary(), "repl", "--model", "composer-2.5", "--session", "slugs"];
  const env = { ...cli.env, PATH: process.env.PATH, npm_config_update_notifier: "false" };
  await using pty = new Pty(argv, { env, cwd: cli.workspace, columns: COLUMNS, rows: 50 });
  await pty.sees(/standard · agent\n›$/);
  pty.type("Titles with punctuation get broken slugs. Fix that, and run the tests.\r");
  await pty.sees("always allow");
  pty.type("y\r");
  await pty.sees(/┘\n\n.*agent\n›$/);
  return structuredClone(pty.screen.cells.slice(0, pty.screen.row + 1));
}

function svgOf(rows: readonly Cell[][]): string {
  const [width, height] = [Math.ceil(COLUMNS * CELL_WIDTH) + 2 * MARGIN, rows.length * CELL_HEIGHT + 2 * MARGIN];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">`,
    "<title>The cursorx REPL reads a file, edits it, runs the tests and answers</title>",
    `<rect width="100%" height="100%" rx="8" fill="${BACKGROUND}"/>`,
    `<g font-family="${FONTS}" font-size="14" fill="${FOREGROUND}">`,
    ...rows.flatMap((cells, row) => wordsOf(cells).map((word) => textElement(word, row))),
    "</g>\n</svg>\n",
  ].join("\n");
}

interface Word extends Cell {
  column: number;
}

/** Each is placed by itself, so that the columns hold in whatever font the reader has. */
function wordsOf(cells: Cell[]): Word[] {
  const words: Word[] = [];
  cells.forEach(({ text, pen }, column) => {
    const last = words.at(-1);
    if (text === " ") return;
    if (last?.pen === pen && last.column + Bun.stringWidth(last.text) === column) last.text += text;
    else words.push({ text, pen, column });
  });
  return words;
}

function textElement({ text, pen, column }: Word, row: number): string {
  const across = (cells: number, from = 0): string => (from + cells * CELL_WIDTH).toFixed(1);
  const place = `x="${across(column, MARGIN)}" y="${MARGIN + (row + 0.75) * CELL_HEIGHT}"`;
  return `<text ${place} textLength="${across(Bun.stringWidth(text))}"${lookOf(pen)}>${Bun.escapeHTML(text)}</text>`;
}

function lookOf({ color, bold, dim }: Pen): string {
  const attributes = [color && ` fill="${COLORS[color - 30]}"`, bold && ' font-weight="bold"', dim && ' opacity=".6"'];
  return attributes.filter(Boolean).join("");
}

await Bun.write(join(ROOT, "docs", "repl.svg"), svgOf(await screenAfterTask()));
console.log("Wrote docs/repl.svg");
