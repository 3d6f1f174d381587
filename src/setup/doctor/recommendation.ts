import type { Backend } from "../../core/settings.ts";
import { type Check, count, summariseChecks } from "./checklist.ts";
import { NOT_THE_BACKEND } from "./live-checks.ts";

export interface Recommendation {
  /** Absent when the evidence favours neither. */
  backend?: Backend;
  reason: string;
  /** How to switch, if it is not the backend that was tested first. */
  hint?: string;
}

/** How one backend did in the live checks. */
export interface BackendResult {
  backend: Backend;
  checks: Check[];
}

/** Whether the other backend could do better, and so is worth more prompts. */
export function fellShort({ checks }: BackendResult): boolean {
  return !wasHindered(checks) && checks.some(({ status }) => status === "failed" || status === "skipped");
}

/** `results` has the configured backend first, which wins a tie. */
export function recommend(results: BackendResult[]): Recommendation {
  const tested = results.filter(({ checks }) => !wasHindered(checks) && count(checks, "passed") > 0);
  const [best] = tested.filter(({ checks }) => !isBreached(checks)).sort((a, b) => faults(a) - faults(b));
  const reason = results.map(summariseBackend).join(" ");
  if (best) {
    const hint = `Set "backend" to "${best.backend}" in config.json, or CURSORX_BACKEND=${best.backend}.`;
    return { backend: best.backend, reason, ...(best !== results[0] && { hint }) };
  }
  if (tested.length === 0) return { reason: "No backend could be tested. Correct the failures, and run it again." };
  return { reason: `${reason} With this build, do not rely on Cursor's own tools being denied.` };
}

function summariseBackend({ backend, checks }: BackendResult): string {
  if (count(checks, "skipped") === checks.length) return `On ${backend}, no check could run.`;
  return `On ${backend}, ${summariseChecks(checks)}${isBreached(checks) ? ", and a denied tool ran" : ""}.`;
}

function faults({ checks }: BackendResult): number {
  return count(checks, "failed") + count(checks, "skipped");
}

function wasHindered(checks: Check[]): boolean {
  return checks.some(({ code }) => NOT_THE_BACKEND.includes(code));
}

function isBreached(checks: Check[]): boolean {
  return checks.some(({ code }) => code === "fence_breached");
}
