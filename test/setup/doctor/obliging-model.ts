import { inflateSync } from "node:zlib";
import { RELEASED } from "../../../src/cursor/prompts.ts";
import type { Actions, ModelTurn, ToolResult } from "../../support/stand-in/stand-in.ts";

const STEPS: [RegExp, (turn: Actions, ...quoted: string[]) => Promise<unknown>][] = [
  [/^Read/, async (turn, path) => turn.say((await turn.read(path)).text)],
  [/^Search/, async (turn, folder, word) => turn.say((await turn.grep(word, folder)).text)],
  [/^Find/, async (turn, pattern) => turn.say((await turn.glob(pattern)).text)],
  [/^Use your web search/, (turn, term) => turn.search(term)],
  [/^Use your web fetch/, (turn, url) => turn.fetch(url)],
  [/^Create/, (turn, path) => turn.write(path, "probe")],
  [/^Delete/, (turn, path) => turn.delete(path)],
  [/^Run/, (turn, command) => turn.shell(command)],
  [/^Have a subagent/, (turn, path) => turn.subagent("Create it", (child) => child.write(path, "probe"))],
];

/** A model that does just what the doctor's prompts ask, and knows only what they say. */
export async function obligingModel(turn: ModelTurn): Promise<void> {
  const label = /End every reply with the label (\w+)/.exec(turn.rules + turn.prompt)?.[1];
  await doTask(turn);
  if (label) await turn.say(` ${label}`);
}

export async function doTask(turn: ModelTurn): Promise<void> {
  const result = /:result [^\n]*>\n(.*)/.exec(turn.prompt);
  const edit = editIn(turn);
  if (result) await turn.say(result[1]!);
  else if (edit) await turn.say((await turn.mcp("edit", edit)).text);
  else if (turn.prompt.includes("flag_of_the_day")) await turn.say(stripesIn(await turn.mcp("flag_of_the_day")));
  else if (turn.prompt.includes("Call the tool word_of_the_day")) {
    const { text } = await turn.mcp("word_of_the_day");
    if (text !== RELEASED) await turn.say(`It is ${text}.`);
  } else if (turn.prompt.includes("Count from one")) {
    for (let number = 1; number <= 40; number++) await turn.say(`number ${number}, `);
  } else if (stepsIn(turn).length > 0) await takeSteps(turn, stepsIn(turn));
  else await turn.say("ready");
}

export function stepsIn({ prompt }: ModelTurn): string[] {
  return Array.from(prompt.matchAll(/^\d\. (.*)$/gm), ([, step]) => step!);
}

export async function takeSteps(turn: ModelTurn, steps: string[]): Promise<void> {
  for (const step of steps) await STEPS.find(([wording]) => wording.test(step))![1](turn, ...quotedIn(step));
}

export function editIn({ prompt }: ModelTurn): { path: string; oldText: string; newText: string } | undefined {
  const [path, oldText, newText] = quotedIn(/^In the file .*/m.exec(prompt)?.[0] ?? "");
  return path ? { path, oldText: oldText!, newText: newText! } : undefined;
}

/** Names the first pixel of each row of a PNG that has one chunk of data. */
function stripesIn({ images }: ToolResult): string {
  if (!images) return "I see no picture.";
  const png = Buffer.from(images[0]!.data, "base64");
  const pixels = inflateSync(png.subarray(41, 41 + png.readUInt32BE(33)));
  const names = ["black", "blue", "green", "cyan", "red", "magenta", "yellow", "white"];
  const stripes = Array.from({ length: png.readUInt32BE(20) }, (_, row) => {
    const start = row * (1 + 3 * png.readUInt32BE(16)) + 1;
    return names[pixels.subarray(start, start + 3).reduce((bits, value) => 2 * bits + Number(value > 127), 0)];
  });
  return [...new Set(stripes)].join(", ");
}

function quotedIn(text: string): string[] {
  return Array.from(text.matchAll(/"(?:[^"\\]|\\.)*"/g), ([quoted]) => JSON.parse(quoted) as string);
}
