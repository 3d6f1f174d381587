#!/usr/bin/env -S bun --no-env-file --config=/dev/null --tsconfig-override=/dev/null
import { VERSION } from "./core/version.ts";

const args = process.argv.slice(2);

// Everything else loads lazily, so that this answer costs little more than Bun's own start.
if (args[0] === "--version" || args[0] === "-v") {
  console.log(VERSION);
} else {
  const { runCommandLine } = await import("./commands/command-line.ts");
  // Not process.exit, which would cut off output that a pipe has yet to take.
  process.exitCode = await runCommandLine(args, process.env);
}
