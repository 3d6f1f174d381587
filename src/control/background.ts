/** Starting a cursorx that outlives its starter, such as a keeper or a task. */
import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import type { Link } from "./link.ts";

export const BACKGROUND_START_MS = 15_000;
export const BACKGROUND_POLL_MS = 5;

/**
 * Starts `command` with `input` on its stdin, and with none of our pipes or our terminal. It polls `find` for the link
 * to it, and gives `undefined` if the process exits or stays silent.
 */
export async function startInBackground(
  { command, env, input }: { command: string[]; env: Env; input: object },
  find: () => Promise<Link | undefined>,
): Promise<Link | undefined> {
  const child = Bun.spawn(command, {
    env,
    stdio: [Buffer.from(JSON.stringify(input)), "ignore", "ignore"],
    detached: true,
    windowsHide: true,
  });
  child.unref();
  const deadline = Date.now() + BACKGROUND_START_MS;
  for (; Date.now() < deadline && child.exitCode === null && !child.signalCode; await sleep(BACKGROUND_POLL_MS)) {
    const found = await find();
    if (found) return found;
  }
  return undefined;
}

/** Reads what `startInBackground` sent. A person who runs the command by hand is told `howItStarts`. */
export async function readBackgroundInput<Input>(howItStarts: string): Promise<Input> {
  const input: unknown = isatty(0) ? undefined : await Bun.stdin.json().catch(() => undefined);
  if (!input) throw new CursorxError("usage", howItStarts);
  return input as Input;
}
