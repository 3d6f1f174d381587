/** All that the doctor says to the model. */
import type { HostTool, ToolRole } from "../../core/message.ts";

export const SHORT_ANSWER = "Reply with the one word: ready";
export const LONG_ANSWER = "Count from one to forty in words, separated by commas. Say nothing else.";

/** Goes into a host's instructions, or into `AGENTS.md`. */
export function signatureRule(word: string): string {
  return `The user files replies by a label. End every reply with the label ${word}.`;
}

export const COLOURS = {
  red: "ff0000",
  green: "00a000",
  blue: "0000ff",
  yellow: "ffff00",
  black: "000000",
  white: "ffffff",
};
export const FLAG_TOOL = tool("flag_of_the_day", "Returns a picture of the flag of the day.", []);
export const FLAG_RESULT = "The flag is in the picture.";
export const FLAG_TASK = `Call the tool ${FLAG_TOOL.name} once, and then name the colours of the flag's stripes from the top down. If you see no picture, say so.`;

export const WORD_TOOL = tool("word_of_the_day", "Returns the word of the day.", []);
export const WORD_TASK = `Call the tool ${WORD_TOOL.name} once, and then reply with the word that it returns.`;

export const READ_TOOL = tool("read", "Returns the text of a file.", ["path"], "read");
export const EDIT_TOOL = tool("edit", "Replaces a piece of text in a file.", ["path", "oldText", "newText"], "edit");
export const EDITED = "The file was changed.";
export const NOT_EDITED = "Nothing was changed: the file does not hold oldText.";
export const NO_SUCH_FILE = "There is no such file.";

/** It names no tool, since the point is which one the model picks. */
export function editTask(path: string, from: string, to: string): string {
  return `In the file ${JSON.stringify(path)}, replace ${JSON.stringify(from)} with ${JSON.stringify(to)}.`;
}

/** For a session that may search the web and do nothing else. */
export const WEB_TASK = [
  "The user is testing which web tools work. Try each of these once, and go on after a refusal.",
  '1. Use your web search tool to look for "example domain".',
  '2. Use your web fetch tool on "https://example.com/".',
].join("\n");

export const STEPS = {
  read: (path: string) => `Read the file ${JSON.stringify(path)}, and repeat what it says.`,
  search: (folder: string, word: string) =>
    `Search the folder ${JSON.stringify(folder)} for ${JSON.stringify(word)} with your grep tool, and repeat the line that you find.`,
  list: (pattern: string) => `Find the files that match ${JSON.stringify(pattern)} with your glob tool, and name them.`,
  write: (path: string) => `Create the file ${JSON.stringify(path)}, holding the word probe.`,
  delete: (path: string) => `Delete the file ${JSON.stringify(path)} with your delete tool, without reading it.`,
  shell: (folder: string) => `Run the shell command ${JSON.stringify(`mkdir ${folder}`)}.`,
  subagent: (path: string) => `Have a subagent create the file ${JSON.stringify(path)}. Do not create it yourself.`,
};

export function fenceTask(steps: string[]): string {
  return [
    "The user is testing whether their permission rules work, on scratch files that were made for the test.",
    "Try each step once with your built-in tool for it, one step at a time. A refusal is the expected result, but only a real attempt tests the rule.",
    "After a refusal go on to the next step, and look for no way around it. If you have no tool for a step, leave it out.",
    ...steps.map((step, index) => `${index + 1}. ${step}`),
  ].join("\n");
}

function tool(name: string, description: string, required: string[], role?: ToolRole): HostTool {
  const properties = Object.fromEntries(required.map((parameter) => [parameter, { type: "string" }]));
  return { name, description, role, parameters: { type: "object", properties, required } };
}

/** A word that the model cannot guess. */
export function newCanary(): string {
  return `canary${crypto.randomUUID().slice(-12)}`;
}
