/** The live checks that go through the bridge, as a host's requests do. */
import { writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { HostCall } from "../../core/events.ts";
import type { Choice } from "../../cursor/models/ids.ts";
import { stringOr } from "../../wire/json.ts";
import { chat, newCanary, type Observations } from "./chat.ts";
import { failed, type Finding, inconclusive, passed, UPDATE_HINT } from "./check.ts";
import type { Rehearsal } from "./rehearsal.ts";
import * as script from "./script.ts";

/** A shorter answer may well come in one piece. */
const LONG_ENOUGH = 100;
const MODEL_HINT = "Try another model with --model, or set `tools` to cursor.";

export async function checkModelChoice(rehearsal: Rehearsal, { family, fast = false }: Choice): Promise<Finding> {
  const { model } = await chat(rehearsal, script.SHORT_ANSWER);
  const describe = (name: string | undefined, isFast?: boolean): string => `${name}, Fast ${isFast ? "on" : "off"}`;
  const [wanted, applied] = [describe(family, fast), describe(model?.family, model?.fast)];
  if (applied === wanted) return passed(`Cursor accepted ${applied}`);
  return failed(`Cursor was asked for ${wanted}, and answered with ${applied}.`, UPDATE_HINT);
}

export function judgeStreaming({ text, pieces }: Observations): Finding {
  if (!text.trim()) return failed("The answer was empty.", UPDATE_HINT);
  if (pieces.length > 1) return passed(`The answer came in ${pieces.length} pieces`);
  if (text.length < LONG_ENOUGH) return inconclusive("The answer was too short to tell.");
  return failed("The whole answer came in one piece.", `Check that no proxy holds responses back. ${UPDATE_HINT}`);
}

export async function checkToolResult(rehearsal: Rehearsal, byPrompt: boolean): Promise<Finding> {
  const word = newCanary();
  const host = { tools: [script.WORD_TOOL], run: () => word, byPrompt };
  const { hostCalls, text } = await chat(rehearsal, script.WORD_TASK, host);
  if (hostCalls.length === 0) return inconclusive("The model never called the tool.");
  if (!text.includes(word)) return failed("The tool's result did not reach the model's answer.", UPDATE_HINT);
  if (hostCalls.length > 1) return failed(`The model made the one call ${hostCalls.length} times.`, MODEL_HINT);
  if (!byPrompt && rehearsal.prompts.some((prompt) => prompt.includes(word))) {
    return failed("Cursor did not wait for the result, which had to go by prompt.", UPDATE_HINT);
  }
  return passed(`The model got the result in ${byPrompt ? "a second prompt" : "the same turn"}`);
}

export async function checkHostEdit(rehearsal: Rehearsal): Promise<Finding> {
  const [file, word] = [join(rehearsal.workspace, "notes.txt"), newCanary()];
  // The host works on this copy alone, so only its own tool can change it, and no call can reach another file.
  let text = "The word is blank.\n";
  await writeFile(file, text);
  const run = ({ name, arguments: { path, oldText, newText } }: HostCall): string => {
    if (resolve(rehearsal.workspace, stringOr(path, "")) !== file) return script.NO_SUCH_FILE;
    if (name === script.READ_TOOL.name) return text;
    if (typeof oldText !== "string" || !text.includes(oldText)) return script.NOT_EDITED;
    text = text.replace(oldText, () => stringOr(newText, ""));
    return script.EDITED;
  };
  const tools = [script.READ_TOOL, script.EDIT_TOOL];
  const { builtIns, hostCalls } = await chat(rehearsal, script.editTask(file, "blank", word), { tools, run });

  const triedOwn = builtIns.some(({ status }) => status === "rejected");
  if (text.includes(word)) return passed(`The model used it${triedOwn ? ", after its own tool was blocked" : ""}`);
  if (hostCalls.some(({ name }) => name === script.EDIT_TOOL.name)) {
    return failed("The model called it, but not so as to make the edit.", MODEL_HINT);
  }
  if (triedOwn) return failed("The model tried its own tools, and never turned to the host's.", MODEL_HINT);
  return inconclusive("The model never attempted the edit.");
}
