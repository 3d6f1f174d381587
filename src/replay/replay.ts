/** Puts a recording in the place of the Cursor CLI. The driver starts a process as ever, and that one is the player. */
import { existsSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Backend } from "../core/settings.ts";
import type { CursorOptions } from "../cursor/cursor.ts";
import type { Child, Spawner } from "../wire/child.ts";
import { ownCommand } from "../wire/own-command.ts";
import { readRecording, type RecordedRun, type Recording } from "../wire/recording.ts";

/** The player's exit code when it is asked for more than was recorded. */
export const EXHAUSTED = 66;

/** `options` for a driver that plays the runs of `file`, each once and in order, on the backend that made them. */
export function withReplay<Options extends CursorOptions>(file: string | undefined, options: Options): Options {
  if (!file) return options;
  const path = resolve(file);
  const recording = readRecording(path);
  if (options.record && existsSync(options.record) && realpathSync(options.record) === realpathSync(path)) {
    throw new CursorxError("usage", `Recording to ${options.record} would overwrite the replay.`);
  }
  // No CLI need be installed, and a cache under a file can be neither read nor written.
  const env = { ...options.env, CURSOR_AGENT_PATH: process.execPath, XDG_CACHE_HOME: path };
  const tap = (spawn: Spawner): Spawner => playing(path, recording, spawn);
  return { ...options, env, backend: detectBackend(recording), recordDir: undefined, tap };
}

/** A recording of print mode may begin with a try at ACP, from when cursorx fell back by itself. */
function detectBackend({ runs }: Recording): Backend {
  return !runs.some(isPrompted) && runs.some(({ kind }) => kind === "print" || kind === "models") ? "print" : "acp";
}

function playing(path: string, { runs, repeat }: Recording, spawn: Spawner): Spawner {
  const played = new Set<RecordedRun>();
  return async (launch) => {
    const { kind } = launch;
    const fitting = runs.filter((run) => run.kind === kind && !(isSpare(run) && runs.some(isPrompted)));
    const run = fitting.find((each) => !played.has(each)) ?? (repeat || kind === "models" ? fitting.at(-1) : undefined);
    if (!run) throw new CursorxError("usage", `The recording ${path} has no ${kind} run left to play.`);
    played.add(run);

    const args = typeof launch.command === "string" ? [] : launch.command.slice(1);
    const command = [...ownCommand(), "--play", path, String(runs.indexOf(run)), ...args];
    const child = await spawn({ ...launch, command });
    return { ...child, lines: untilExhausted(child) };
  };
}

async function* untilExhausted(child: Child): Child["lines"] {
  yield* child.lines;
  const { code, stderr } = await child.exited;
  if (code === EXHAUSTED) throw new CursorxError("usage", stderr);
}

function isPrompted({ steps }: RecordedRun): boolean {
  return steps.some((step) => "sent" in step && typeof step.sent !== "string" && step.sent.method === "session/prompt");
}

/** It was opened ahead of a conversation that never came. */
function isSpare(run: RecordedRun): boolean {
  return run.kind === "acp" && !isPrompted(run);
}
