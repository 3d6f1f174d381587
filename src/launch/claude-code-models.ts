/** How Claude Code spells a Cursor model, and how it saves the choice of one. */
import { dirname, join } from "node:path";
import { readText } from "../core/files.ts";
import { effortOf } from "../cursor/models/ids.ts";
import { objectOrEmpty, parseObject, stringOr } from "../wire/json.ts";
import { JSON_FORMAT } from "./config-formats.ts";
import type { Choices } from "./memory.ts";
import type { LaunchModel } from "./model-menu.ts";
import type { DefaultsChange, SavedDefaults, Separated } from "./saved-defaults.ts";

export const MILLION = 1_000_000;

const ANTHROPIC_ID = /^claude-(opus|sonnet|haiku|fable)-(\d+(?:-\d+)?)/;
/** It logs a command at about the time that it saves the command's effect. */
const HISTORY_DELAY_MS = 200;
const START_MS = 30_000;
const HISTORY_TAIL_BYTES = 64 * 1024;

/**
 * Claude Code assumes Anthropic's context size for any id that it knows, so Claude models get Cursor's older spelling.
 * It takes one size for all unknown ids, and a million for those that end in `[1m]`, a suffix that it does not send.
 */
export function toClaudeId({ fullId, contextWindow }: LaunchModel): string {
  const id = fullId.replace(ANTHROPIC_ID, (_, name, version: string) => `claude-${version.replace("-", ".")}-${name}`);
  return contextWindow < MILLION ? id : `${id}[1m]`;
}

export function fromClaudeId(id: string): string {
  return id.replace(/(@\w+)?\[1m\]$/i, (_, size = "@1m") => String(size));
}

export const CLAUDE_DEFAULTS: SavedDefaults = {
  format: JSON_FORMAT,
  keys: ["model", "modelSettings", "effortLevel"],
  separate,
};

/** An id that only Cursor has gives a choice away. "Default" or `sonnet` could as well be saved by a plain `claude`. */
async function separate(change: DefaultsChange): Promise<Separated> {
  const { before, now, menu } = change;
  const find = (id: unknown): LaunchModel | undefined => menu.find(fromClaudeId(stringOr(id, "")));
  const isCursorOnly = (id: unknown): boolean => !ANTHROPIC_ID.test(stringOr(id, "")) && find(id) !== undefined;
  const commanded = await hasJustChosen(change);

  const choices: Choices & Required<Pick<Choices, "efforts">> = { efforts: {} };
  const kept = { ...now, effortLevel: commanded ? before.effortLevel : now.effortLevel };
  const chosen = now.model !== before.model && (commanded || isCursorOnly(now.model));
  if (chosen) choices.model = find(now.model)?.fullId;
  // Taking the proxy for an account that pays by the token, it may enlarge a saved `opus` as it starts.
  const enlarged = before.model === "opus" && now.model === "opus[1m]" && Date.now() - change.since < START_MS;

  const [old, saved] = [objectOrEmpty(before.modelSettings), objectOrEmpty(now.modelSettings)];
  const entries = { ...saved };
  for (const id of Object.keys({ ...old, ...saved })) {
    if (Bun.deepEquals(old[id], saved[id]) || !(commanded || isCursorOnly(id))) continue;
    entries[id] = old[id];
    const model = find(id);
    if (model) choices.efforts[model.id] = effortOf(stringOr(objectOrEmpty(saved[id]).effortLevel, undefined));
  }
  const modelSettings = Bun.deepEquals(entries, old) ? before.modelSettings : entries;
  return { kept: { ...kept, model: chosen || enlarged ? before.model : now.model, modelSettings }, choices };
}

/** Whether the last thing typed into this run was a command that saves a model, and no other Claude Code got one since. */
async function hasJustChosen({ file, pid, since }: DefaultsChange): Promise<boolean> {
  const folder = dirname(file);
  const running = parseObject((await readText(join(folder, "sessions", `${pid}.json`))) ?? "");
  if (!running) return false;
  await Bun.sleep(HISTORY_DELAY_MS);
  const history = Bun.file(join(folder, "history.jsonl")).slice(-HISTORY_TAIL_BYTES);
  const typed = (await history.text().catch(() => "")).split("\n").map((line) => {
    const { sessionId, display, timestamp } = parseObject(line) ?? {};
    const chooses = /^\/(?:model|effort)\b/.test(stringOr(display, "")) && Number(timestamp) > since;
    return { here: sessionId === running.sessionId, chooses };
  });
  const last = typed.findLast(({ here, chooses }) => here || chooses);
  return last !== undefined && last.here && last.chooses;
}
