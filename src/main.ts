#!/usr/bin/env -S bun --no-env-file --config=/dev/null --tsconfig-override=/dev/null
import { VERSION } from "./core/version.ts";

const args = process.argv.slice(2);

// Everything else loads lazily, so that this answer costs little more than Bun's own start.
if (args[0] === "--version" || args[0] === "-v") {
  console.log(VERSION);
} else if (args[0] === "--play") {
  // The process that stands in for Cursor under `--replay`.
  process.exitCode = await (await import("./replay/player.ts")).play(args.slice(1));
} else {
  // Code that runs only during the start is not worth compiling, which took a fifth of a short command's CPU time.
  Bun.unsafe.setJITPolicy(16);
  setTimeout(() => Bun.unsafe.setJITPolicy(1), 500).unref();
  const { runCommandLine } = await import("./commands/command-line.ts");
  // Not process.exit, which would cut off output that a pipe has yet to take.
  process.exitCode = await runCommandLine(args, process.env);
}
