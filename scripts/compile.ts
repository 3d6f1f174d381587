import { join } from "node:path";
import { bundleHostCode } from "../src/commands/host-code.ts";

export const ROOT = join(import.meta.dir, "..");

export const COMPILE_FLAGS = [
  "--compile",
  "--minify",
  "--bytecode",
  "--format=esm",
  "--splitting",
  // Halves the download. It is experimental, so every binary that is tested or timed is built with it too.
  "--trim",
  // Without these, any repository could run code in cursorx through its `.env` or `bunfig.toml`.
  "--no-compile-autoload-dotenv",
  "--no-compile-autoload-bunfig",
];

/** Compiles cursorx to `outfile`. `extraFlags` go to `bun build`, for example to name another target. */
export async function compile(outfile: string, extraFlags: string[] = []): Promise<void> {
  const hostCode = { pi: await bundleHostCode("pi"), opencode: await bundleHostCode("opencode") };
  const flags = [...COMPILE_FLAGS, ...extraFlags, "--define", `EMBEDDED_HOST_CODE=${JSON.stringify(hostCode)}`];
  await Bun.$`${process.execPath} build src/main.ts ${flags} --outfile ${outfile}`.cwd(ROOT).quiet();
}
