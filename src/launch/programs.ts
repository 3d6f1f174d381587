import { realpathSync } from "node:fs";
import type { Env } from "../core/folders.ts";
import { anyProgram } from "./any-program.ts";
import { CLAUDE_PROGRAM } from "./claude-code.ts";
import { CODEX_PROGRAM } from "./codex.ts";
import { COPILOT_PROGRAM } from "./copilot.ts";
import { locateProgram } from "./process.ts";
import type { Program } from "./program.ts";

/** The programs that get more than the libraries' variables. */
export const KNOWN_PROGRAMS = [CODEX_PROGRAM, CLAUDE_PROGRAM, COPILOT_PROGRAM];

/** Finds the file behind a name or a path, and tells by its own path, or by what it links to, which program it is. */
export function identifyProgram(name: string, env: Env): { file: string; program: Program } {
  const file = locateProgram(name, env, KNOWN_PROGRAMS.find((known) => known.name === name)?.npmPackage);
  const program = [file, realpathSync(file)]
    .map((path) => path.replaceAll("\\", "/").replace(/\.(?:exe|cmd|bat|js)$/i, ""))
    .map((path) => KNOWN_PROGRAMS.find(({ filePattern }) => filePattern?.test(path)))
    .find(Boolean);
  return { file, program: program ?? anyProgram(file) };
}
