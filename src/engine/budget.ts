/** The hourly budget. `maxToolCalls` is the tool loop's. */
import { CursorxError } from "../core/errors.ts";

export const HOUR_MS = 3_600_000;

/**
 * Throws `budget` if one more prompt would pass `limit`. `nthLatest` gives the time of the n-th latest prompt, if
 * there is one. The hour slides, so the next prompt is free when the `limit`-th latest is an hour old.
 */
export function checkHourlyBudget(limit: number, now: number, nthLatest: (n: number) => number | undefined): void {
  if (limit === 0) return;
  const waitMs = (nthLatest(limit) ?? -Infinity) + HOUR_MS - now;
  if (waitMs <= 0) return;
  const prompts = limit === 1 ? "1 prompt" : `${limit} prompts`;
  throw new CursorxError("budget", `cursorx has sent ${prompts} in the last hour, all that maxPromptsPerHour allows.`, {
    hint:
      `Send your message again in ${Math.ceil(waitMs / 60_000)} min, or raise maxPromptsPerHour in cursorx's ` +
      "config.json (0 is no limit). `cursorx logs` shows what sent them.",
  });
}

/** One process's own prompts of the last hour, for when the journal cannot count them. */
export class PromptTally {
  readonly #times: number[] = [];

  add(now: number): void {
    const expired = this.#times.findIndex((time) => time > now - HOUR_MS);
    this.#times.splice(0, expired < 0 ? Infinity : expired);
    this.#times.push(now);
  }

  nthLatest(n: number): number | undefined {
    return this.#times.at(-n);
  }
}
