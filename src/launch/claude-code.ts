import { join } from "node:path";
import { MAX_CONFIG_BYTES, readConfigFile } from "../core/config-file.ts";
import { CursorxError } from "../core/errors.ts";
import { describeFileError, readStrictText, writePrivate } from "../core/files.ts";
import { claudeFolder, type Env } from "../core/folders.ts";
import { DEFAULT_CONTEXT_WINDOW } from "../core/model.ts";
import { CLAUDE_SETTINGS } from "../cursor/trust.ts";
import { type JsonObject, objectOrEmpty, parseObject } from "../wire/json.ts";
import { asksForHelp, hasOption, refuseHandOff, takeOption } from "./arguments.ts";
import { restoreForCommands } from "./claude-code-commands.ts";
import {
  ANTHROPIC_ID,
  CLAUDE_DEFAULTS,
  fromClaudeId,
  MILLION,
  OWN_MODEL_NAME,
  TIERS,
  toClaudeId,
} from "./claude-code-models.ts";
import { type Invocation, type Launch, type Program, unsetMatching, withoutHttpProxy } from "./program.ts";

const LOCAL_COMMAND =
  /^(?:accept-program|attach|auth|auto-mode|doctor|gateway|import|install|kill|logs|mcp|plugins?|purge|rm|setup-token|stop|update|upgrade)$/;
const HAND_OFFS = [
  "--bg",
  "--background",
  "agents",
  "respawn",
  "ultrareview",
  "--tmux",
  "--desktop",
  "--cloud",
  "--environment",
];
const EFFORT_LEVELS: unknown[] = ["low", "medium", "high", "xhigh"];
/** With one of these options, Claude Code may pass over the project's settings. */
const WITHOUT_PROJECT = ["--setting-sources", "--restricted", "--safe-mode", "--bare"];

/** The variables that would send another key with Claude Code's requests, or send them elsewhere. */
const OVERRIDES = /^(?:ANTHROPIC_(?:API_KEY|CUSTOM_HEADERS|UNIX_SOCKET)|CLAUDE_CODE_OAUTH_TOKEN)$/;
/** Matches a switch to a cloud provider, which would get our token. New ones keep coming, so the exceptions are listed. */
export const PROVIDER_SWITCH = /^CLAUDE_CODE_USE_(?!POWERSHELL_TOOL$|NATIVE_FILE_SEARCH$|COWORK_PLUGINS$)/;
/** Each of these variables names the model for one kind of request. */
const MODEL_VARIABLE =
  /^(?:ANTHROPIC_(?:DEFAULT_\w+|SMALL_FAST)|CLAUDE_CODE_(?:(?:WORKFLOW_)?SUBAGENT|WEB_SEARCH))_MODEL$/;

/** These variables also go in Claude Code's settings, since the user's `settings.json` would otherwise beat them. */
const SWITCHES = {
  // Each request then says whether it is a turn, a title or a summary.
  CLAUDE_CODE_GATEWAY_HINT_HEADERS: "1",
  // A tool list that grows costs a Cursor process and a prompt.
  ENABLE_TOOL_SEARCH: "false",
  // Claude Code would run a failed turn again.
  CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK: "1",
  CLAUDE_CODE_ATTRIBUTION_HEADER: "0",
  // `/background` hands the chat to a daemon and exits, which ends the proxy.
  CLAUDE_CODE_DISABLE_AGENT_VIEW: "1",
  // The advisor runs on Anthropic's servers, and `/advisor` would save a Cursor model for the plain program.
  CLAUDE_CODE_DISABLE_ADVISOR_TOOL: "1",
  // Each of the rest sends the whole history in a request that nobody asked for.
  CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: "0",
  CLAUDE_CODE_ENABLE_AWAY_SUMMARY: "0",
  CLAUDE_CODE_DISABLE_AGENT_PROGRESS_SUMMARIES: "1",
  CLAUDE_CODE_DISABLE_RESPONSE_COMPARISON: "1",
};
/** These settings switch off more unasked requests: early or idle summaries, and a digest of old chats. */
const UNASKED_REQUESTS = { precomputeCompactionEnabled: false, idleCompaction: false, autoDreamEnabled: false };

export const CLAUDE_PROGRAM: Program = {
  name: "claude",
  npmPackage: "@anthropic-ai/claude-code",
  filePattern: /\/claude(?:\/versions\/[^/]+|-code\/cli)?$/,
  savedDefaults: CLAUDE_DEFAULTS,

  readArguments(all, given) {
    if (LOCAL_COMMAND.test(all[0] ?? "") || asksForHelp(all, "-v")) return { mode: "local", args: all };
    refuseHandOff(all[0], all, HAND_OFFS);
    const mode = hasOption(all, "-p", "--print") ? "headless" : "tui";
    const { value: model = given, args } = takeOption(all, "-m", "--model");
    if (model && OWN_MODEL_NAME.test(model)) return { mode, args: ["--model", model.replace(/\[1m\]/i, ""), ...args] };
    return { mode, model: model && fromClaudeId(model), args };
  },

  // With any `ANTHROPIC_DEFAULT_*_MODEL` set, Claude Code does not restore a chat's model.
  findResumed({ args, cwd }, chats) {
    const { value: name } = takeOption(args, "-r", "--resume");
    return chats.find((chat) => (hasOption(args, "-c", "--continue") ? chat.cwd === cwd : chat.id === name));
  },

  configure,
  resumeArguments: ([id]) => (id ? ["--resume", id] : undefined),
};

async function configure(launch: Launch): Promise<Invocation> {
  const { url, token, model, named, env: shellEnv, folder } = launch;
  const { value: givenSettings, args } = takeOption(launch.args, "--settings");
  const given = givenSettings === undefined ? {} : await readGivenSettings(givenSettings);
  const userFile = join(claudeFolder(shellEnv), "settings.json");
  const saved = await readSettings(userFile);
  const ofProject = await Promise.all(CLAUDE_SETTINGS.map((name) => readSettings(join(launch.cwd, name))));
  const allSettings = [given, ...ofProject, saved];
  const userEnv = { ...shellEnv, ...readVariables(saved, given) };
  // Commands get the project's values too, as in the plain program, but never a script that the project names.
  const commandValues = {
    ...shellEnv,
    ...readVariables(saved, ...(hasOption(args, ...WITHOUT_PROJECT) ? [] : ofProject), given),
    CLAUDE_ENV_FILE: userEnv.CLAUDE_ENV_FILE,
  };

  const modelVariables = mapModelVariables(launch, userEnv);
  const tierModel = modelVariables[tierVariable(takeOption(args, "--model").value ?? "")];
  const { contextWindow } = tierModel ? launch.menu.require(fromClaudeId(tierModel)) : model;
  const sharedWindow = contextWindow < MILLION ? contextWindow : DEFAULT_CONTEXT_WINDOW;
  const switches = {
    ...SWITCHES,
    ...withoutHttpProxy(shellEnv),
    CLAUDE_CODE_MAX_CONTEXT_TOKENS: String(sharedWindow),
  };
  const routing = {
    ...unsetMatching(commandValues, OVERRIDES, PROVIDER_SWITCH),
    ...modelVariables,
    // Without this, a URL in the user's settings would get our token. It also hides the token from commands.
    CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST: "1",
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_AUTH_TOKEN: token,
  };
  const commandEnv = await restoreForCommands(Object.keys(routing), commandValues, allSettings, folder);
  const settings = {
    modelPicker: { replaceBuiltInOptions: true, options: listPickerRows(launch) },
    ...UNASKED_REQUESTS,
    ...given,
    modelSettings: { ...listModelSettings(launch, allSettings, sharedWindow), ...objectOrEmpty(given.modelSettings) },
    model: toClaudeId(model),
    env: { ...objectOrEmpty(given.env), ...switches, CLAUDE_ENV_FILE: commandEnv.CLAUDE_ENV_FILE },
    // Auto mode needs Anthropic's servers.
    permissions: { ...objectOrEmpty(given.permissions), disableAutoMode: "disable" },
  };
  // The user's settings may hold keys, and anyone on the machine can read a command line.
  const file = join(folder, "settings.json");
  await writePrivate(file, JSON.stringify(settings));
  return {
    args: ["--settings", file, ...(named ? ["--model", settings.model] : []), ...args],
    env: { ...switches, ...routing, ...commandEnv },
    defaultsFile: userFile,
  };
}

/** Only the last `--settings` counts, so the user's own is merged with ours. */
async function readGivenSettings(given: string): Promise<JsonObject> {
  const refuse = (cause: unknown): never => {
    throw new CursorxError("usage", `Cannot read the settings in ${given}: ${describeFileError(cause)}.`, { cause });
  };
  const text = given.trimStart().startsWith("{") ? given : await readStrictText(given, MAX_CONFIG_BYTES).catch(refuse);
  const settings = parseObject(text);
  if (!settings) throw new CursorxError("usage", "--settings must be a JSON object, or a file that holds one.");
  return settings;
}

/** A file that is not valid is Claude Code's to report. */
async function readSettings(file: string): Promise<JsonObject> {
  return objectOrEmpty(await readConfigFile(file).catch(() => undefined));
}

/** The variables that these settings give. A later file outranks an earlier one. */
function readVariables(...files: JsonObject[]): Env {
  const entries = files.flatMap(({ env }) => Object.entries(objectOrEmpty(env))).filter(([name]) => /^\w+$/.test(name));
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

/** A variable of the user's counts if it names a Cursor model. Otherwise a tier means its alias, or the starting model. */
function mapModelVariables({ menu, model }: Launch, userEnv: Env): Env {
  const translate = (name: string | undefined): string | undefined => {
    const found = name === undefined ? undefined : menu.find(fromClaudeId(name));
    return found ? toClaudeId(found) : name && OWN_MODEL_NAME.test(name) ? name : undefined;
  };
  const variables: Record<string, string | undefined> = {
    ANTHROPIC_MODEL: undefined,
    // Without it, "Default" is Opus with a million tokens.
    ANTHROPIC_DEFAULT_MODEL: toClaudeId(model),
  };
  for (const [name, value] of Object.entries(userEnv))
    if (MODEL_VARIABLE.test(name)) variables[name] = translate(value);
  for (const tier of TIERS) {
    const alias = Object.keys(menu.aliases).find((name) => name.toLowerCase() === tier);
    variables[tierVariable(tier)] ??= toClaudeId(alias ? menu.require(alias) : model);
  }
  return variables;
}

function tierVariable(tier: string): string {
  return `ANTHROPIC_DEFAULT_${tier.toUpperCase()}_MODEL`;
}

function listPickerRows({ menu }: Launch): object[] {
  const rows = menu.listed.map(({ label, model }) => ({
    model: toClaudeId(model),
    label,
    description: `${Math.round(model.contextWindow / 1000).toLocaleString("en")}k context`,
  }));
  // An alias may stand for a model that has a row already.
  return [...Map.groupBy(rows, ({ model }) => model).values()].map(([first]) => first!);
}

/** Gives each model Cursor's effort and size, where Claude Code would assume `high` or too large a size. */
function listModelSettings(
  { menu, model: starting }: Launch,
  allSettings: JsonObject[],
  sharedWindow: number,
): JsonObject {
  const own = (id: string, key: string): unknown[] =>
    allSettings.flatMap((all) => objectOrEmpty(objectOrEmpty(all.modelSettings)[id])[key] ?? all[key] ?? []);
  const entries: Record<string, JsonObject> = {};
  const compactWithin = (id: string, size: number): void => {
    const isSmallEnough = own(id, "autoCompactWindow").some((window) => typeof window === "number" && window <= size);
    if (!isSmallEnough) entries[id] = { ...entries[id], autoCompactWindow: size };
  };
  for (const model of [...menu.listed.map(({ model }) => model), starting]) {
    const id = toClaudeId(model).replace("[1m]", "");
    const effortLevel = model.effort ?? (own(id, "effortLevel").length > 0 ? undefined : model.defaultEffort);
    if (EFFORT_LEVELS.includes(effortLevel)) entries[id] = { effortLevel };
    if (model.contextWindow < sharedWindow) compactWithin(id, model.contextWindow);
  }
  // A user may type Anthropic's own spelling, for which Claude Code assumes Anthropic's size.
  for (const { id, contextWindow } of menu.families) if (ANTHROPIC_ID.test(id)) compactWithin(id, contextWindow);
  return entries;
}
