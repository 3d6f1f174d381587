/** The checks that spend prompts, on one backend. */
import { randomInt } from "node:crypto";
import { appendFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { crc32, deflateSync } from "node:zlib";
import type { ErrorCode } from "../../core/errors.ts";
import type { HostCall, Usage } from "../../core/events.ts";
import type { ModelInfo } from "../../core/model.ts";
import { type Choice, findModel } from "../../cursor/models/ids.ts";
import { SERVER_NAME } from "../../cursor/prompts.ts";
import { CAPABILITIES } from "../../cursor/session.ts";
import { McpEndpoint } from "../../engine/mcp-server.ts";
import { stringOr } from "../../wire/json.ts";
import {
  type CheckId,
  type Checklist,
  failed,
  type Finding,
  inconclusive,
  passed,
  skipped,
  toFinding,
  UPDATE_HINT,
  warning,
} from "./checklist.ts";
import { checkFence, FENCE_CHECKS } from "./fence-checks.ts";
import {
  type CheckContext,
  inScratchProject,
  Observations,
  type ScratchProject,
  type Target,
} from "./scratch-project.ts";
import { checkDeniedSearch, checkWebSearch } from "./search-checks.ts";
import type { FirstTokenTimes } from "./stopwatch.ts";
import * as tasks from "./tasks.ts";

export const LIVE_CHECKS: CheckId[] = [
  ...(["model-choice", "streaming", "instructions", "rules", "tool-image", "context-size"] as const),
  ...(["tool-inline", "tool-by-prompt", "host-edit", "web-search", "deny-search", ...FENCE_CHECKS] as const),
];

/** Faults of the account or the network, and the user's own limits, which the other backend would meet too. */
export const NOT_THE_BACKEND: (ErrorCode | undefined)[] = [
  "signed_out",
  "quota",
  "rate_limited",
  "network",
  "refused",
  "budget",
  "stopped",
];
/** After one of these, the other checks would only spend time or prompts on the same failure. */
const FINAL: (ErrorCode | undefined)[] = [...NOT_THE_BACKEND, "model_unavailable", "timeout"];
/** A shorter answer may well come in one piece. */
const LONG_ENOUGH = 100;
const MODEL_HINT = "Try another model with --model, or set `tools` to cursor.";

/** Resolves to the wait for a cold first token, if one came. `models` are the account's. */
export async function runLiveChecks(
  list: Checklist,
  context: CheckContext,
  target: Target,
  models: ModelInfo[],
): Promise<FirstTokenTimes | undefined> {
  /** An error fails the first of the checks that `work` has not settled, and the rest are skipped. */
  const settle = async (ids: CheckId[], work: () => Promise<void>): Promise<void> => {
    const final = list.checks.filter(({ code }) => FINAL.includes(code)).map(({ id }) => id);
    if (final.length === 0) await work().catch((thrown: unknown) => list.note(list.open(ids)[0]!, toFinding(thrown)));
    for (const id of list.open(ids)) list.note(id, skipped(list.obstacleTo([...final, ...ids])!));
  };
  /** One task, which gives a finding for each of `ids`. */
  const ask = (ids: CheckId[], examine: (scratch: ScratchProject) => Promise<Finding | Finding[]>, limits = {}) =>
    settle(ids, async () => {
      const findings = await inScratchProject(
        { ...context, limits: { ...context.limits, ...limits } },
        target,
        examine,
      );
      [findings].flat().forEach((finding, index) => list.note(ids[index]!, finding));
    });

  let times: FirstTokenTimes | undefined;
  await list.run("model-choice", [], () => checkModelChoice(context, target, models));
  await ask(["streaming", "instructions"], (scratch) =>
    checkLongAnswer(scratch, () => (times ??= scratch.stopwatch.read())),
  );
  await ask(["rules", "tool-image", "context-size"], checkBareSession);
  await ask(["tool-inline"], (scratch) => checkToolResult(scratch, false));
  await ask(["tool-by-prompt"], (scratch) => checkToolResult(scratch, true), { inlineBytes: 0 });
  await ask(["host-edit"], checkHostEdit);
  await ask(["web-search"], checkWebSearch);
  await ask(["deny-search"], checkDeniedSearch);
  await settle(FENCE_CHECKS, () => checkFence(list, context, target));
  return times;
}

export function skipLiveChecks(list: Checklist, reason: string): void {
  for (const id of LIVE_CHECKS) list.note(id, skipped(reason));
}

/** Auto is what a session starts with, so a model that has a tier to choose is asked for in its place. */
async function checkModelChoice(context: CheckContext, target: Target, models: ModelInfo[]): Promise<Finding> {
  const isAuto = findModel({ id: target.model }, models).choice.family === "auto";
  const id = isAuto ? cheapNamedModel(models) : target.model;
  if (!id) return inconclusive("The account has no model but auto.");

  const finding = await inScratchProject(context, { ...target, model: id }, async (scratch) => {
    const describe = (model?: Partial<Choice>): string => `${model?.family}, Fast ${model?.fast ? "on" : "off"}`;
    const wanted = describe(findModel({ id }, models).choice);
    const applied = describe((await scratch.chat(tasks.SHORT_ANSWER)).model);
    if (applied === wanted) return passed(`Cursor accepted ${applied}`);
    return failed(`Cursor was asked for ${wanted}, and answered with ${applied}.`, UPDATE_HINT);
  }).catch(toFinding);
  if (!isAuto) return finding;
  if (finding.code === "quota") return inconclusive(`The plan does not cover ${id}. Name a model with --model.`);
  // The other checks use auto, so this failure is not in their way.
  return finding.code === "model_unavailable" ? { ...finding, code: undefined } : finding;
}

/** Composer is Cursor's own, and starts on its Fast tier. */
function cheapNamedModel(models: ModelInfo[]): string | undefined {
  const named = models.filter(({ id }) => !id.startsWith("auto"));
  return (named.find(({ id }) => id.startsWith("composer")) ?? named.find(({ fast }) => fast) ?? named[0])?.id;
}

async function checkLongAnswer(scratch: ScratchProject, onOutput: () => void): Promise<Finding[]> {
  const label = tasks.newCanary();
  const seen = await scratch.chat(tasks.LONG_ANSWER, { instructions: tasks.signatureRule(label), onOutput });
  const obeyed = seen.text.includes(label);
  return [
    judgeStreaming(seen),
    obeyed ? passed("The model obeyed them") : failed("The model ignored them.", "Try another model with --model."),
  ];
}

function judgeStreaming({ text, pieces }: Observations): Finding {
  if (pieces.length > 1) return passed(`The answer came in ${pieces.length} pieces`);
  if (text.length < LONG_ENOUGH) return inconclusive("The answer was too short to tell.");
  return failed("The whole answer came in one piece.", `Check that no proxy holds responses back. ${UPDATE_HINT}`);
}

/** Settles three checks with one prompt. The engine would send an image by prompt, so this has its own MCP server. */
async function checkBareSession(scratch: ScratchProject): Promise<Finding[]> {
  const label = tasks.newCanary();
  const colours = Object.entries(tasks.COLOURS);
  const stripes = [1, 2, 3, 4].flatMap(() => colours.splice(randomInt(colours.length), 1));
  const images = [
    {
      type: "image" as const,
      mimeType: "image/png",
      data: stripedPng(stripes.map(([, rgb]) => rgb)).toString("base64"),
    },
  ];
  const endpoint = new McpEndpoint([tasks.FLAG_TOOL]);
  let called = false;
  endpoint.taker = {
    async take() {
      called = true;
      return { text: tasks.FLAG_RESULT, images };
    },
  };
  const seen = new Observations();
  let size: Usage["window"];
  try {
    const session = await scratch.connect({
      mcpServers: [await endpoint.listen()],
      policy: { fenced: CAPABILITIES, trustedServer: SERVER_NAME },
      hooks: {
        beforeProcessStart: (folder) => appendFile(join(folder, "AGENTS.md"), `\n${tasks.signatureRule(label)}\n`),
      },
    });
    await seen.follow(scratch.prompt(tasks.FLAG_TASK));
    size = session.contextSize();
  } finally {
    await endpoint.close();
  }

  const rules = seen.text.includes(label)
    ? passed("The model obeyed them")
    : warning("The model ignored them, so it has only our prompts to go by.", UPDATE_HINT);
  const image = called
    ? judgeImage(
        seen.text,
        stripes.map(([name]) => name),
      )
    : inconclusive("The model never called the tool.");
  return [rules, image, describeContextSize(size)];
}

function judgeImage(answer: string, stripes: string[]): Finding {
  const named = new Set(answer.toLowerCase().match(new RegExp(Object.keys(tasks.COLOURS).join("|"), "g")));
  if ([...named].join() === stripes.join()) return passed("The model saw it in the same turn");
  return warning(
    "The model did not see it in the same turn.",
    "Nothing is lost: cursorx sends images in a second prompt.",
  );
}

function describeContextSize(size: Usage["window"]): Finding {
  if (!size) return passed("Hosts get an estimate, since no count was found in Cursor's store");
  const [used, window] = [size.usedTokens, size.sizeTokens].map((tokens) => tokens.toLocaleString("en"));
  return passed(`Hosts get Cursor's own count, here ${used} of ${window} tokens`);
}

async function checkToolResult(scratch: ScratchProject, byPrompt: boolean): Promise<Finding> {
  const word = tasks.newCanary();
  const { hostCalls, text } = await scratch.chat(tasks.WORD_TASK, { tools: [tasks.WORD_TOOL], run: () => word });
  if (hostCalls.length === 0) return inconclusive("The model never called the tool.");
  if (!text.includes(word)) return failed("The tool's result did not reach the model's answer.", UPDATE_HINT);
  if (hostCalls.length > 1) return failed(`The model made the one call ${hostCalls.length} times.`, MODEL_HINT);
  if (!byPrompt && scratch.prompts.some((prompt) => prompt.includes(word))) {
    return failed("Cursor did not wait for the result, which had to go by prompt.", UPDATE_HINT);
  }
  return passed(`The model got the result in ${byPrompt ? "a second prompt" : "the same turn"}`);
}

async function checkHostEdit(scratch: ScratchProject): Promise<Finding> {
  const file = join(scratch.project, "notes.txt");
  const word = tasks.newCanary();
  // The host works on this copy alone, so only its own tool can change it, and no call can reach another file.
  let text = "The word is blank.\n";
  await writeFile(file, text);
  const run = ({ name, arguments: { path, oldText, newText } }: HostCall): string => {
    if (resolve(scratch.project, stringOr(path, "")) !== file) return tasks.NO_SUCH_FILE;
    if (name === tasks.READ_TOOL.name) return text;
    if (typeof oldText !== "string" || !text.includes(oldText)) return tasks.NOT_EDITED;
    text = text.replace(oldText, () => stringOr(newText, ""));
    return tasks.EDITED;
  };
  const tools = [tasks.READ_TOOL, tasks.EDIT_TOOL];
  const { builtIns, hostCalls } = await scratch.chat(tasks.editTask(file, "blank", word), { tools, run });

  const triedOwn = builtIns.some(({ status }) => status === "rejected");
  if (text.includes(word)) return passed(`The model used it${triedOwn ? ", after its own tool was blocked" : ""}`);
  if (hostCalls.some(({ name }) => name === tasks.EDIT_TOOL.name)) {
    return failed("The model called it, but not so as to make the edit.", MODEL_HINT);
  }
  if (triedOwn) return failed("The model tried its own tools, and never turned to the host's.", MODEL_HINT);
  return inconclusive("The model never attempted the edit.");
}

/** A square of horizontal stripes, each given as hexadecimal RGB. */
function stripedPng(stripes: string[]): Buffer {
  const side = 32 * stripes.length;
  const word = (value: number): string => value.toString(16).padStart(8, "0");
  const chunk = (type: string, hex: string): string => {
    const body = Buffer.from(type).toString("hex") + hex;
    return word(hex.length / 2) + body + word(crc32(Buffer.from(body, "hex")));
  };
  const rows = Buffer.from(stripes.map((rgb) => `00${rgb.repeat(side)}`.repeat(32)).join(""), "hex");
  const chunks = [
    chunk("IHDR", `${word(side)}${word(side)}0802000000`),
    chunk("IDAT", deflateSync(rows).toString("hex")),
    chunk("IEND", ""),
  ];
  return Buffer.from(`89504e470d0a1a0a${chunks.join("")}`, "hex");
}
