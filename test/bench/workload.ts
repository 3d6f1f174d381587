/** What the measures send. It is the same in every run. */
import type { Model, Quirks } from "../support/stand-in/stand-in.ts";

export interface Tool {
  name: string;
  description: string;
  parameters: object;
}

/** The middle of what published recordings of the real CLI show: 0.42 to 0.50 s, 2.4 to 3.5 s, and about 1 s. */
export const RECORDED_START: Quirks = { delaysMs: { initialize: 460, session: 2_950, modelSwitch: 1_000 } };

/** Not the CLI's default, so that a start includes the switch to it. */
export const MODEL = "claude-sonnet-4-6";

/** Above what any measure sends. Switching the budget off would leave its count out of the figures. */
export const HIGH_BUDGET = { CURSORX_MAX_PROMPTS_PER_HOUR: "100000" };

export const SHORT_ANSWER = "Hello.";

export const answerAtOnce: Model = async (turn) => {
  await turn.say(SHORT_ANSWER);
  // No model ends its turn in the instant of its first token.
  await Bun.sleep(5);
};

/** With the tools, 27 KB: OpenCode's first request is 23 KB in version 2, and 31 KB in version 1. */
export const INSTRUCTIONS = prose(10_000);

export const TOOLS: Tool[] = "read write edit bash grep glob webfetch task todowrite skill".split(" ").map((name) => {
  const field = { type: "string", description: prose(150) };
  const parameters = { type: "object", properties: { path: field, from: field, to: field }, required: ["path"] };
  return { name, description: prose(1_000), parameters };
});

export function prose(length: number): string {
  return "".padEnd(length, "Read a file before you change it, and keep to the style of the code around it. ");
}

/** Numbered lines as a read tool gives them, with the quotes and line ends that JSON has to escape. */
export function sourceFile(name: string, length: number): string {
  let text = `// ${name}\n`;
  for (let line = 1; text.length < length; line++) {
    text += `${line}: export const value${line} = lookUp(table, "key-${line}") ?? { items: [], total: 0 };\n`;
  }
  return text.slice(0, length);
}
