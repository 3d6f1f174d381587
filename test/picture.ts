/** Draws the README's pictures: the screens of the compiled binary, with the stand-in as Cursor. */
import { dirname, join } from "node:path";
import { ROOT } from "../scripts/compile.ts";
import { binary, execute } from "./support/binary.ts";
import { type ModelTurn, standIn } from "./support/stand-in/stand-in.ts";
import { type Cell, type Pen, Pty } from "./support/terminal.ts";

const COLUMNS = 88;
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

/** What each model puts in place of `split(" ")`, and then says. */
const ATTEMPTS: Record<string, [code: string, answer: string]> = {
  "composer-2.5": ['replace(/[^\\w ]/g, "").trim().split(/ +/)', "The tests pass. Punctuation is removed first."],
  "gpt-5.5": ["match(/[a-z0-9]+/g) ?? []", "The tests pass. A slug now keeps only letters and digits."],
  "claude-opus-5-5": ["split(/\\W+/).filter(Boolean)", "The tests pass. Empty words are dropped."],
};

const COMMANDS = [
  `for m in composer-2.5 gpt-5.5 claude-opus-5-5; do
    cursorx -p --detach --worktree -m $m -s $m --allow 'Shell(npm:test)' "Fix slug()"
  done`,
  "cursorx sessions wait composer-2.5 gpt-5.5 claude-opus-5-5",
  "cursorx sessions diff gpt-5.5 --all",
  "cursorx sessions apply gpt-5.5",
  "cursorx sessions",
];

async function attempt(turn: ModelTurn): Promise<void> {
  const [code, answer] = ATTEMPTS[turn.model.id]!;
  await turn.edit("src/slug.js", 'split(" ")', code);
  await runTests(turn);
  await turn.say(answer);
}

async function fix(turn: ModelTurn): Promise<void> {
  await turn.read("src/slug.js");
  await turn.edit("src/slug.js", 'split(" ")', "match(/[a-z0-9]+/g) ?? []");
  await runTests(turn);
  await turn.say(ANSWER);
}

async function runTests(turn: ModelTurn): Promise<void> {
  const { text } = await turn.shell("npm test --silent");
  if (!text.includes("2 tests passed")) throw new Error(`The project's test failed: ${text}`);
}

async function screenAfterTask(): Promise<readonly Cell[][]> {
  await using cli = standIn({ model: fix });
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

async function screenAfterAttempts(): Promise<readonly Cell[][]> {
  await using cli = standIn({ model: attempt });
  const cwd = join(cli.home, "slugs");
  for (const [name, text] of Object.entries(PROJECT)) await Bun.write(join(cwd, name), text);
  const PATH = `${dirname(await binary())}:${process.env.PATH}`;
  const env = { ...cli.env, PATH, npm_config_update_notifier: "false", PS1: "\x1b[36m$\x1b[0m ", PS2: "" };
  const commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm Start";
  await execute(["sh", "-c", commit], { env, cwd });
  await using pty = new Pty(["sh"], { env, cwd, columns: COLUMNS, rows: 50 });
  const seesPrompt = (count: number): Promise<void> => pty.sees(new RegExp(`^(\\$[^]*\\n){${count}}\\$$`));
  for (const [index, command] of COMMANDS.entries()) {
    await seesPrompt(index);
    pty.type(`${command}\r`);
  }
  await seesPrompt(COMMANDS.length);
  return structuredClone(pty.screen.cells.slice(0, pty.screen.row));
}

function svgOf(rows: readonly Cell[][], title: string): string {
  const [width, height] = [Math.ceil(COLUMNS * CELL_WIDTH) + 2 * MARGIN, rows.length * CELL_HEIGHT + 2 * MARGIN];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">`,
    `<title>${title}</title>`,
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

const PICTURES = [
  ["docs/repl.svg", screenAfterTask, "The cursorx REPL reads a file, edits it, runs the tests and answers"],
  ["docs/tasks.svg", screenAfterAttempts, "Three models try one task, and one of the attempts is applied"],
] as const;

for (const [file, screen, title] of PICTURES) {
  await Bun.write(join(ROOT, file), svgOf(await screen(), title));
  console.log(`Wrote ${file}`);
}
