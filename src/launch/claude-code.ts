import { join } from "node:path";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readStrictText, writePrivate } from "../core/files.ts";
import type { ModelChoice } from "../core/model-choices.ts";
import { DEFAULT_CONTEXT_WINDOW } from "../core/model.ts";
import { type JsonObject, objectOrEmpty, parseObject } from "../wire/json.ts";
import { type HostProgram, type ProxyAccess, withoutHttpProxy } from "./program.ts";

const HEADLESS = /^(?:-p|--print|mcp|plugin|doctor|update|-h|--help|-v|--version)$/;
const CLAUDE_ID = /^claude-(opus|sonnet|haiku|fable)-(\d+(?:-\d+)?)/;
/** Subagents and side requests ask for a model by these names. */
const ALIASES = ["HAIKU", "SONNET", "OPUS", "FABLE"];
const MILLION = 1_000_000;
const MAX_SETTINGS_BYTES = 2 ** 20;

/** The variables that would send another key or model with its requests, or send them elsewhere. */
const OVERRIDES =
  /^(?:ANTHROPIC_(?:API_KEY|CUSTOM_HEADERS|UNIX_SOCKET|SMALL_FAST_MODEL)|CLAUDE_CODE_(?:OAUTH_TOKEN|SUBAGENT_MODEL))$/;
/** Each cloud has such a switch, and would get our token. New ones keep coming, so only the others are listed. */
const PROVIDER_SWITCH = /^CLAUDE_CODE_USE_(?!POWERSHELL_TOOL$|NATIVE_FILE_SEARCH$|COWORK_PLUGINS$)/;

/** These go in its settings too, where the user's own `settings.json` would otherwise beat them. */
const SWITCHES = {
  // Each request then says whether it is a turn, a title or a summary.
  CLAUDE_CODE_GATEWAY_HINT_HEADERS: "1",
  // A tool list that grows costs a Cursor process and a prompt.
  ENABLE_TOOL_SEARCH: "false",
  // It would run a failed turn again.
  CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK: "1",
  CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: "0",
  CLAUDE_CODE_ATTRIBUTION_HEADER: "0",
};

export const CLAUDE_PROGRAM: HostProgram = {
  command: "claude",
  title: "Claude Code",
  npmPackage: "@anthropic-ai/claude-code",
  isInteractive: (args) => !args.some((arg) => HEADLESS.test(arg)),

  async configure(proxy, userArgs, userEnv, folder) {
    const { url, token, model } = proxy;
    const { args, settings } = await splitSettings(userArgs);
    const id = idOf(model);
    const contextTokens = model.contextWindow < MILLION ? model.contextWindow : DEFAULT_CONTEXT_WINDOW;
    const switches = {
      ...SWITCHES,
      ...withoutHttpProxy(userEnv),
      CLAUDE_CODE_MAX_CONTEXT_TOKENS: String(contextTokens),
    };
    const dropped = Object.keys(userEnv).filter((name) => OVERRIDES.test(name) || PROVIDER_SWITCH.test(name));
    const env = {
      ...Object.fromEntries(dropped.map((name) => [name, undefined])),
      ...switches,
      // Without this, a URL in the user's settings would get our token. It also hides the token from commands.
      CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST: "1",
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_AUTH_TOKEN: token,
      ANTHROPIC_MODEL: id,
      ...Object.fromEntries(ALIASES.map((alias) => [`ANTHROPIC_DEFAULT_${alias}_MODEL`, id])),
    };
    // The user's settings may hold keys, and anyone on the machine can read a command line.
    const file = join(folder, "settings.json");
    await writePrivate(file, JSON.stringify(mergedSettings(settings, switches, proxy)));
    return { args: ["--settings", file, ...args], env };
  },
};

/**
 * Claude Code assumes Anthropic's context size for any id that it knows, so Claude models get Cursor's older spelling.
 * It takes one size for all unknown ids, and a million for those that end in `[1m]`, a suffix that it does not send.
 */
function idOf({ id, contextWindow }: ModelChoice): string {
  const respelled = id.replace(
    CLAUDE_ID,
    (_, name: string, version: string) => `claude-${version.replace("-", ".")}-${name}`,
  );
  return contextWindow < MILLION ? respelled : `${respelled}[1m]`;
}

function mergedSettings(settings: JsonObject, switches: Record<string, string>, { models }: ProxyAccess): JsonObject {
  const permissions = objectOrEmpty(settings.permissions);
  const options = models.map((model) => ({
    model: idOf(model),
    label: model.name,
    description: `${Math.round(model.contextWindow / 1000).toLocaleString("en")}k context`,
  }));
  return {
    modelPicker: { replaceBuiltInOptions: true, options },
    ...settings,
    env: { ...objectOrEmpty(settings.env), ...switches },
    // Both need Anthropic's servers.
    permissions: { ...permissions, disableAutoMode: "disable", deny: [permissions.deny ?? [], "WebSearch"].flat() },
  };
}

/** Only the last `--settings` counts, so the user's own is taken out to be merged with ours. */
async function splitSettings(userArgs: readonly string[]): Promise<{ args: string[]; settings: JsonObject }> {
  const args: string[] = [];
  let given: string | undefined;
  for (let index = 0; index < userArgs.length; index++) {
    const arg = userArgs[index]!;
    if (args.includes("--") || !/^--settings(?:=|$)/.test(arg)) args.push(arg);
    else given = arg === "--settings" ? (userArgs[++index] ?? "") : arg.slice("--settings=".length);
  }
  if (given === undefined) return { args, settings: {} };

  const text = given.trimStart().startsWith("{")
    ? given
    : await readStrictText(given, MAX_SETTINGS_BYTES).catch((cause: unknown) => {
        throw new CursorxError("usage", `Cannot read the file of --settings: ${messageOf(cause)}.`, { cause });
      });
  const settings = parseObject(text);
  if (!settings) throw new CursorxError("usage", "--settings must be a JSON object, or a file that holds one.");
  return { args, settings };
}
