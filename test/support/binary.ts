import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { compile, ROOT } from "../../scripts/compile.ts";
import type { Env } from "../../src/core/folders.ts";

let compiled: Promise<string> | undefined;

/** The path of `dist/cursorx`, compiled again if the source has changed since. Parallel runs build it ahead. */
export function binary(): Promise<string> {
  const path = join(ROOT, "dist", "cursorx");
  return (compiled ??= isCurrent(path) ? Promise.resolve(path) : compile(path).then(() => path));
}

function isCurrent(path: string): boolean {
  const builtAt = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const sources = readdirSync(join(ROOT, "src"), { recursive: true, encoding: "utf8" }).map((file) => `src/${file}`);
  return ["package.json", "scripts/compile.ts", ...sources].every(
    (file) => statSync(join(ROOT, file)).mtimeMs < builtAt,
  );
}

export interface Outcome {
  stdout: string;
  stderr: string;
  exitCode: number;
}

interface Launch {
  env: Env;
  cwd?: string;
  stdin?: string;
}

/** Runs the compiled binary to its end. */
export async function cursorx(args: string[], launch: Launch): Promise<Outcome> {
  return execute([await binary(), ...args], launch);
}

/** Runs any program to its end. */
export async function execute(argv: string[], { env, cwd, stdin }: Launch): Promise<Outcome> {
  const child = Bun.spawn(argv, {
    env,
    cwd,
    stdin: stdin === undefined ? "ignore" : Buffer.from(stdin),
    stderr: "pipe",
  });
  const [stdout, stderr, exitCode] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  return { stdout, stderr, exitCode };
}
