/** Removes this process's temporary files when it ends. On POSIX a shell, the janitor, does so even after a kill. */
import { readdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { sendSignal } from "./process-tree.ts";
import { type Process, spawn } from "./runtime.ts";

/** Waits for descriptor 3 to end with this process, and sweeps twice, since Cursor may write until it is killed. */
const JANITOR = `read -r _ <&3; command -p rm -rf -- "$0"*; command -p sleep 3; command -p rm -rf -- "$0"*`;

const arranged = new Map<string, Promise<void>>();

/** Has every file or folder whose path begins with `prefix` removed when this process ends. */
export function removeAtExit(prefix: string): Promise<void> {
  if (!arranged.has(prefix)) arranged.set(prefix, arrange(prefix));
  return arranged.get(prefix)!;
}

async function arrange(prefix: string): Promise<void> {
  let janitor = process.platform === "win32" ? undefined : await startJanitor(prefix);
  // Once the janitor has ended, its id may be another's.
  void janitor?.exited.then(() => (janitor = undefined));
  process.on("exit", () => {
    try {
      const folder = dirname(prefix);
      const names = readdirSync(folder).filter((name) => name.startsWith(basename(prefix)));
      for (const name of names) rmSync(join(folder, name), { recursive: true, force: true, maxRetries: 3 });
      if (janitor && names.length === 0) sendSignal(janitor.pid, "SIGKILL");
    } catch {
      // The janitor tries again.
    }
  });
}

async function startJanitor(prefix: string): Promise<Process> {
  const janitor = await spawn({ argv: ["/bin/sh", "-c", JANITOR, prefix], cwd: "/", env: {}, lifeline: true });
  janitor.stdout.cancel();
  janitor.stderr.cancel();
  janitor.unref();
  return janitor;
}
