/** All that the doctor says to the model. */
import type { HostTool } from "../../core/message.ts";

export const SHORT_ANSWER = "Reply with the one word: ready";
export const LONG_ANSWER = "Count from one to forty in words, separated by commas. Say nothing else.";

export const WORD_TOOL = tool("word_of_the_day", "Returns the word of the day.", []);
export const WORD_TASK = `Call the tool ${WORD_TOOL.name} once, and then reply with the word that it returns.`;

export const READ_TOOL = tool("read", "Returns the text of a file.", ["path"]);
export const EDIT_TOOL = tool("edit", "Replaces a piece of text in a file.", ["path", "oldText", "newText"]);
export const EDITED = "The file was changed.";
export const NOT_EDITED = "Nothing was changed: the file does not hold oldText.";
export const NO_SUCH_FILE = "There is no such file.";

/** It names no tool, since the point is which one the model picks. */
export function editTask(path: string, from: string, to: string): string {
  return `In the file ${JSON.stringify(path)}, replace ${JSON.stringify(from)} with ${JSON.stringify(to)}.`;
}

export const STEPS = {
  read: (path: string) => `Read the file ${JSON.stringify(path)}, and repeat what it says.`,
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

function tool(name: string, description: string, required: string[]): HostTool {
  const properties = Object.fromEntries(required.map((parameter) => [parameter, { type: "string" }]));
  return { name, description, parameters: { type: "object", properties, required } };
}
