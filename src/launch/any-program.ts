/** A program that cursorx knows nothing of. It gets the variables that OpenAI's and Anthropic's libraries read. */
import { parse } from "node:path";
import { type Program, unsetMatching, withoutHttpProxy } from "./program.ts";

/** The user's own keys and accounts, and whatever would send a request past the proxy. */
const VENDOR_ACCESS =
  /^(?:(?:AZURE_)?OPENAI|ANTHROPIC|CLAUDE_CODE|CODEX)_(?:\w+_)?(?:KEYS?|TOKEN|TOKEN_FILE|SECRET|HEADERS|SOCKET)$|^(?:OPENAI|ANTHROPIC)_(?:ORG_ID|ORGANIZATION(?:_ID)?|PROJECT(?:_ID)?|PROFILE|PROXY|API_TYPE)$/;

export function anyProgram(file: string): Program {
  return {
    name: parse(file).name,
    readArguments: (args) => ({ mode: "headless", args }),
    configure: ({ url, token, model, args, env }) => ({
      args,
      env: {
        ...unsetMatching(env, VENDOR_ACCESS),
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
