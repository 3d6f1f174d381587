import { join, resolve } from "node:path";
import { codexFolder } from "../core/folders.ts";
import { parseEffort } from "../cursor/models/ids.ts";
import { type JsonObject, objectOrEmpty, onlyObjects, parseObject, stringOr } from "../wire/json.ts";
import { asksForHelp, findOperands, hasOption, refuseHandOff, takeOption } from "./arguments.ts";
import { findThread, PROVIDER } from "./codex-threads.ts";
import { TOML_FORMAT } from "./config-formats.ts";
import type { ModelChoices } from "./memory.ts";
import type { ModelMenu } from "./model-menu.ts";
import { type Invocation, type Launch, type Program, withoutHttpProxy } from "./program.ts";

const TOKEN_VARIABLE = "CURSORX_RUN_TOKEN";
const VALUE_OPTION =
  /^(?:-[cimpsCao]|--(?:config|enable|disable|image|model|local-provider|profile|sandbox|cd|add-dir|ask-for-approval|color|output-schema|output-last-message|listen))$/;
const LOCAL_COMMAND =
  /^(?:login|logout|mcp|plugin|completion|update|doctor|sandbox|apply|archive|unarchive|delete|migrate-[\w-]+|features|help)$/;
const HEADLESS_COMMAND = /^(?:exec|e|review|mcp-server|app-server|exec-server|debug)$/;
const HAND_OFFS = ["agents", "queue", "remote-control", "app-server daemon", "--cloud", "--remote"];
/** What a choice in `/model` saves. */
const MODEL_KEYS = ["model", "model_reasoning_effort", "plan_mode_reasoning_effort"];

export const CODEX_PROGRAM: Program = {
  name: "codex",
  npmPackage: "@openai/codex",
  filePattern: /\/codex(?:-(?:x86_64|aarch64)-[\w-]+)?$/,

  readArguments(all, given) {
    const [command = "", second] = findOperands(all, VALUE_OPTION);
    if (LOCAL_COMMAND.test(command) || asksForHelp(all, "-V")) return { mode: "local", args: all };
    refuseHandOff(command === "app-server" ? `${command} ${second}` : command, all, HAND_OFFS);
    const { value: model = given, args } = takeOption(all, "-m", "--model");
    return { mode: HEADLESS_COMMAND.test(command) ? "headless" : "tui", model, args };
  },

  findResumed({ args, mode, env, cwd }, chats) {
    const operands = findOperands(args, VALUE_OPTION);
    const [command, name] = /^(?:exec|e)$/.test(operands[0] ?? "") ? operands.slice(1) : operands;
    const last = hasOption(args, "--last");
    if ((command !== "resume" && command !== "fork") || (!last && name === undefined)) return undefined;
    const latest = {
      cwd: hasOption(args, "--all") ? undefined : resolve(cwd, takeOption(args, "-C", "--cd").value ?? "."),
      interactiveOnly: mode === "tui" && !hasOption(args, "--include-non-interactive"),
    };
    const thread = findThread(codexFolder(env), last ? latest : { name });
    // Our own record comes first, since Codex does not learn that `ChatModels` kept a chat on its model.
    return chats.find(({ id }) => id === (thread?.id ?? name)) ?? thread;
  },

  configure(launch) {
    const { url, token, model, mode, args, env } = launch;
    const settings = {
      model: model.id,
      ...(model.effort && { model_reasoning_effort: model.effort }),
      model_provider: PROVIDER,
      [`model_providers.${PROVIDER}.name`]: "Cursor",
      [`model_providers.${PROVIDER}.base_url`]: `${url}/v1`,
      [`model_providers.${PROVIDER}.model_catalog_url`]: `${url}/v1/models`,
      [`model_providers.${PROVIDER}.env_key`]: TOKEN_VARIABLE,
      // The model's commands would otherwise inherit the token.
      [`shell_environment_policy.set.${TOKEN_VARIABLE}`]: "",
      // Should cursorx be killed, Codex says so, and does not wait for the network.
      "features.unbounded_connection_retries": false,
      // These two send requests that nobody asked for: a recap while the user is away, and a digest of old chats.
      "tui.auto_recap": false,
      "features.memories": false,
    };
    // These values are the same in JSON and in TOML.
    const flags = Object.entries(settings).flatMap(([key, value]) => ["-c", `${key}=${JSON.stringify(value)}`]);
    const saving = mode === "tui" ? saveInProfile(launch) : interceptSaves(launch);
    return {
      ...saving,
      args: [...flags, ...(saving.args ?? []), ...args],
      env: { ...withoutHttpProxy(env), [TOKEN_VARIABLE]: token },
      webSearch: true,
    };
  },

  savedDefaults: {
    format: TOML_FORMAT,
    keys: MODEL_KEYS,
    separate({ before, now, menu }) {
      const choices = readChoices(now, menu);
      return { kept: choices.model ? before : now, choices };
    },
  },

  resumeArguments(chatIds, env) {
    // A side conversation is not saved.
    const id = chatIds.find((name) => findThread(codexFolder(env), { name })) ?? chatIds[0];
    return id ? ["resume", id] : undefined;
  },
};

/** The TUI saves to the file of its profile, which plain Codex does not read. Codex takes one profile, so a user's own wins. */
function saveInProfile({ args, env }: Launch): Partial<Invocation> {
  const own = takeOption(args, "-p", "--profile").value;
  return {
    // With any `-c` the TUI leaves the shared daemon, and warns of that unless it was asked to.
    args: [...(own ? [] : ["--profile", PROVIDER]), ...(hasOption(args, "--no-daemon") ? [] : ["--no-daemon"])],
    defaultsFile: join(codexFolder(env), `${own ?? PROVIDER}.config.toml`),
  };
}

/** The app server takes no profile. An editor asks it on stdin to save a choice, so the choice is taken out there. */
function interceptSaves(launch: Launch): Partial<Invocation> {
  const { args, env } = launch;
  if (findOperands(args, VALUE_OPTION).join() !== "app-server") return {};
  const listen = takeOption(args, "--listen").value ?? "stdio://";
  if (listen !== "stdio://") return { defaultsFile: join(codexFolder(env), "config.toml") };
  return { filterInput: (line) => withoutChoices(line, launch) };
}

/** Turns a request to write settings into one that writes all but the model's keys, and remembers those. */
function withoutChoices(line: string, { menu, memory }: Launch): string {
  const message = line.includes("config/") ? parseObject(line) : undefined;
  const params = objectOrEmpty(message?.params);
  const single = message?.method === "config/value/write";
  const edits = single ? [params] : message?.method === "config/batchWrite" ? onlyObjects(params.edits) : [];
  const { chosen, others = [] } = Object.groupBy(edits, ({ keyPath }) =>
    MODEL_KEYS.includes(stringOr(keyPath, "")) ? "chosen" : "others",
  );
  if (!chosen) return line;
  void memory.rememberChoices(
    readChoices(Object.fromEntries(chosen.map(({ keyPath, value }) => [String(keyPath), value])), menu),
  );
  return JSON.stringify({ ...message, method: "config/batchWrite", params: { ...params, edits: others } });
}

function readChoices(saved: JsonObject, menu: ModelMenu): ModelChoices {
  const model = menu.find(saved.model);
  const effort = parseEffort(stringOr(saved.model_reasoning_effort, undefined));
  return model ? { model: model.fullId, efforts: { [model.id]: effort } } : {};
}
