import { realpathSync } from "node:fs";
import { parse } from "node:path";
import type { Env } from "../core/folders.ts";
import { CLAUDE_PROGRAM, PROVIDER_SWITCH } from "./claude-code.ts";
import { CODEX_PROGRAM } from "./codex.ts";
import { COPILOT_PROGRAM } from "./copilot.ts";
import { locateProgram } from "./process.ts";
import { type Program, unsetMatching, withoutHttpProxy } from "./program.ts";

/** The programs that get more than the libraries' variables. */
export const KNOWN_PROGRAMS = [CODEX_PROGRAM, CLAUDE_PROGRAM, COPILOT_PROGRAM];

/** The user's own keys, under any name that a program gives them, such as `AIDER_OPENAI_API_KEY`. */
const VENDOR_KEY = /(?:OPENAI|ANTHROPIC|CLAUDE|CODEX)_\w*(?:KEY\w*|TOKEN|TOKEN_FILE|SECRET|HEADERS|SOCKET)$/i;
/** The user's accounts, and whatever would send a request past the proxy. */
const VENDOR_ROUTE = /^(?:OPENAI|ANTHROPIC)_(?:ORG_ID|ORGANIZATION(?:_ID)?|PROJECT(?:_ID)?|PROFILE|PROXY|API_TYPE)$/;

/** Finds the file behind a name or a path, and tells which program it is by that path or by what it links to. */
export function identifyProgram(name: string, env: Env): { file: string; program: Program } {
  const file = locateProgram(name, env, KNOWN_PROGRAMS.find((known) => known.name === name)?.npmPackage);
  const program = [file, realpathSync(file)]
    .map((path) => path.replaceAll("\\", "/").replace(/\.(?:exe|cmd|bat|js)$/i, ""))
    .map((path) => KNOWN_PROGRAMS.find(({ filePattern }) => filePattern?.test(path)))
    .find(Boolean);
  return { file, program: program ?? describeUnknownProgram(file) };
}

/** A program that cursorx knows nothing of gets the variables that OpenAI's and Anthropic's libraries read. */
function describeUnknownProgram(file: string): Program {
  return {
    name: parse(file).name,
    readArguments: (args, model) => ({ mode: "headless", model, args }),
    configure: ({ url, token, model, args, env }) => ({
      args,
      env: {
        ...unsetMatching(env, VENDOR_KEY, VENDOR_ROUTE, PROVIDER_SWITCH),
        ...withoutHttpProxy(env),
        OPENAI_BASE_URL: `${url}/v1`,
        OPENAI_API_KEY: token,
        OPENAI_MODEL: model.name,
        ANTHROPIC_BASE_URL: url,
        ANTHROPIC_API_KEY: token,
        ANTHROPIC_MODEL: model.name,
        // LangChain and LiteLLM have their own names for the two URLs.
        OPENAI_API_BASE: `${url}/v1`,
        ANTHROPIC_API_BASE: url,
        ANTHROPIC_API_URL: url,
      },
    }),
  };
}
