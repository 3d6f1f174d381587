/** How Claude Code spells a Cursor model, and how it saves the choice of one. */
import { existsSync, mkdirSync, realpathSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { parseEffort } from "../cursor/models/ids.ts";
import { objectOrEmpty, stringOr } from "../wire/json.ts";
import { JSON_FORMAT } from "./config-formats.ts";
import type { ModelChoices } from "./memory.ts";
import type { LaunchModel } from "./model-menu.ts";
import type { DefaultsChange, SavedDefaults, SaveWatcher, Separated } from "./saved-defaults.ts";

export const MILLION = 1_000_000;
export const ANTHROPIC_ID = /^claude-(opus|sonnet|haiku|fable)-(\d+(?:-\d+)?)/;
/** Subagents and side requests ask for a model by these names. */
export const TIERS = ["haiku", "sonnet", "opus", "fable"];
export const OWN_MODEL_NAME = new RegExp(`^(?:${TIERS.join("|")}|default|best|opusplan)(?:\\[1m\\])?$`, "i");
const START_MS = 30_000;
/** The longest time between two steps of one save. */
const SAVE_MS = 500;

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
  watchSaves,
};

/** Takes this run's choices out of a change. A value counts if this run saved it, or if only Cursor knows its id. */
function separate({ before, now, menu, savedByProgram, since }: DefaultsChange): Separated {
  const find = (id: unknown): LaunchModel | undefined => menu.find(fromClaudeId(stringOr(id, "")));
  const isChoice = (id: unknown): boolean =>
    savedByProgram || (![ANTHROPIC_ID, OWN_MODEL_NAME].some((own) => own.test(String(id))) && find(id) !== undefined);

  const chosen = now.model !== before.model && isChoice(now.model);
  // Claude Code takes the proxy for an account that pays by the token, and so may enlarge a saved `opus` as it starts.
  const enlarged = before.model === "opus" && now.model === "opus[1m]" && Date.now() - since < START_MS;

  const efforts: ModelChoices["efforts"] = {};
  const old = objectOrEmpty(before.modelSettings);
  const saved = objectOrEmpty(now.modelSettings);
  const entries = { ...saved };
  for (const id of Object.keys({ ...old, ...saved })) {
    const { effortLevel: ownLevel } = objectOrEmpty(old[id]);
    const { effortLevel, ...others } = objectOrEmpty(saved[id]);
    // `/effort auto` saves an empty entry.
    const isReset = !(id in old) && Bun.deepEquals(saved[id], {});
    if ((effortLevel === ownLevel && !isReset) || !isChoice(id)) continue;
    entries[id] = Object.keys(others).length > 0 ? { ...others, effortLevel: ownLevel } : old[id];
    const model = find(id);
    if (model) efforts[model.id] = parseEffort(stringOr(effortLevel, undefined));
  }
  return {
    kept: {
      model: chosen || enlarged ? before.model : now.model,
      modelSettings: Bun.deepEquals(entries, old) ? before.modelSettings : entries,
      effortLevel: savedByProgram ? before.effortLevel : now.effortLevel,
    },
    choices: { model: chosen ? find(now.model)?.fullId : undefined, efforts },
  };
}

/**
 * A plain `claude` could as well save "Default" or `sonnet`, so only the writer tells whose choice that is. Claude Code
 * saves its settings by making `FILE.lock` and then `FILE.tmp.PID.RANDOM`. An edit by the model takes no lock.
 */
function watchSaves(file: string): SaveWatcher {
  mkdirSync(dirname(file), { recursive: true });
  const watchers = new DisposableStack();
  let lockedAt = 0;
  let last: { pid: number; at: number } | undefined;
  for (const path of new Set([file, existsSync(file) ? realpathSync(file) : file])) {
    const watcher = watch(dirname(path), (_event, name) => {
      const suffix = name?.startsWith(basename(path)) ? name.slice(basename(path).length) : "";
      const [, pid] = /^\.tmp\.(\d+)\./.exec(suffix) ?? [];
      if (suffix === ".lock") lockedAt = Date.now();
      else if (pid && Date.now() - lockedAt < SAVE_MS) last = { pid: Number(pid), at: Date.now() };
    });
    // A choice is still told by its id if the watcher fails.
    watcher.on("error", () => {});
    watchers.defer(() => watcher.close());
  }
  return {
    findWriter: (writtenAt, since) => (last && last.at > since && writtenAt - last.at < SAVE_MS ? last.pid : undefined),
    [Symbol.dispose]: () => watchers.dispose(),
  };
}
