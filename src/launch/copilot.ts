/** GitHub's Copilot CLI. It keeps a chat's model, and hides the provider's key from commands, by itself. */
import { OUTPUT_LIMIT } from "../core/model.ts";
import { asksForHelp, hasOption, takeOption } from "./arguments.ts";
import { type Program, unsetMatching, withoutHttpProxy } from "./program.ts";

const LOCAL_COMMAND =
  /^(?:app|login|help|config|update|version|sessions|memories|plugin|mcp|skill|instruction|lsp|sandbox|completion)$/;

export const COPILOT_PROGRAM: Program = {
  name: "copilot",
  npmPackage: "@github/copilot",
  filePattern: /\/copilot$|\/@github\/copilot\/npm-loader$/,

  readArguments(all, given) {
    if (LOCAL_COMMAND.test(all[0] ?? "") || asksForHelp(all, "-v")) return { mode: "local", args: all };
    const { value: model = given, args } = takeOption(all, "-m", "--model");
    return { mode: hasOption(args, "-p", "--prompt", "--acp") ? "headless" : "tui", model, args };
  },

  configure: ({ url, token, model, named, args, env }) => ({
    args: named ? ["--model", model.name, ...args] : args,
    env: {
      ...unsetMatching(env, /^COPILOT_PROVIDER_/),
      ...withoutHttpProxy(env),
      COPILOT_PROVIDER_BASE_URL: `${url}/v1`,
      COPILOT_PROVIDER_API_KEY: token,
      // Copilot's user agent is the `openai` package's, so this header names the host.
      COPILOT_PROVIDER_HEADERS: "x-cursorx-host: copilot",
      COPILOT_PROVIDER_MAX_PROMPT_TOKENS: String(model.contextWindow - OUTPUT_LIMIT),
      COPILOT_PROVIDER_MAX_OUTPUT_TOKENS: String(OUTPUT_LIMIT),
      COPILOT_MODEL: model.name,
    },
  }),

  // Copilot's requests do not name their chat.
  resumeArguments: () => ["--continue"],
};
