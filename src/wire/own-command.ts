import { join } from "node:path";

/** As in the first line of `main.ts`. Without these, Bun would obey the workspace's files, and could run its code. */
const IGNORE_WORKSPACE = ["--no-env-file", "--config=/dev/null", "--tsconfig-override=/dev/null"];

/** The argv that starts this cursorx again. It is for the commands, and of no use to the library. */
export function ownCommand(): string[] {
  if (Bun.isStandaloneExecutable) return [process.execPath];
  return [process.execPath, ...IGNORE_WORKSPACE, join(import.meta.dir, "../main.ts")];
}
