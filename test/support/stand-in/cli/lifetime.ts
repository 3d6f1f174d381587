import { writeSync } from "node:fs";
import type { Quirks } from "../contract.ts";

/** Run on every exit but a SIGKILL. */
export const cleanups = new Set<() => void>();

/** Resolves once the pipe has taken the text. */
export function output(text: string): Promise<void> {
  return new Promise((resolve) => process.stdout.write(text, () => resolve()));
}

export function exitNow(code: number, stderr = ""): never {
  for (const cleanup of cleanups) cleanup();
  if (stderr) writeSync(2, stderr);
  process.exit(code);
}

/** Exits once all output is out. */
export async function exit(code: number, complaint?: string): Promise<never> {
  await output("");
  exitNow(code, complaint && `${complaint}\n`);
}

export function forever(): Promise<never> {
  return new Promise(() => setInterval(() => {}, 2 ** 30));
}

export function handleSignals(quirks: Quirks): void {
  process.on("SIGTERM", () => quirks.ignoresSigterm || exitNow(143));
  process.on("SIGINT", () => exitNow(130, "Aborting operation...\n"));
  // A reader that has gone does not end the CLI.
  process.stdout.on("error", () => {});
}
