import { tmpdir } from "node:os";
import { join } from "node:path";
import { isatty } from "node:tty";
import { CursorxError } from "../core/errors.ts";
import { makePrivateFolder } from "../core/files.ts";
import { type Env, foldersOf, requireDirectory } from "../core/folders.ts";
import type { ModelInfo } from "../core/model.ts";
import { accountStatus } from "../cursor/account.ts";
import { withAliases } from "../cursor/models/ids.ts";
import type { Cursor } from "../cursor/session.ts";
import { ChatModels } from "../launch/chat-models.ts";
import { describeRun } from "../launch/farewell.ts";
import { type Chat, ProgramMemory } from "../launch/memory.ts";
import { type LaunchModel, ModelMenu } from "../launch/model-menu.ts";
import { runProgram } from "../launch/process.ts";
import type { Intent, Program } from "../launch/program.ts";
import { identifyProgram, KNOWN_PROGRAMS } from "../launch/programs.ts";
import { DefaultsGuard, finishLeftGuards } from "../launch/saved-defaults.ts";
import type { HandlerOptions } from "../proxy/handler.ts";
import { withoutProvider } from "../proxy/models.ts";
import { startProxy } from "../proxy/server.ts";
import { newToken } from "../proxy/token.ts";
import { removeAtExit } from "../wire/janitor.ts";
import { prepareBridge } from "./proxy.ts";
import { defineCommand } from "./shared/command.ts";
import { BUDGET_FLAGS, CURSOR_FLAGS } from "./shared/cursor-flags.ts";

/** The program has no use for these, and its commands could print them. */
const WITHHELD = { CURSOR_API_KEY: undefined, CURSOR_AUTH_TOKEN: undefined, CURSORX_TOKEN: undefined };

export default defineCommand({
  flags: {
    model: { type: "string", short: "m", valueHint: "id", description: "The model to start with" },
    ...BUDGET_FLAGS,
    ...CURSOR_FLAGS,
  },
  operands: {
    name: "program",
    description: "codex, claude, copilot, or any program's name or path, and then its own arguments",
    isCommandLine: true,
    complete: (earlier) => (earlier.length === 0 ? KNOWN_PROGRAMS.map(({ name }) => name) : []),
  },
  async run({ flags: { model, ...flags }, operands: [name, ...args], env }) {
    if (!name) {
      throw new CursorxError("usage", "Name the program to run.", { hint: "For example: `cursorx run codex`." });
    }
    const { file, program } = identifyProgram(name, env);
    const intent = program.readArguments(args, model);
    if (intent.mode === "local") return runProgram(file, intent.args, { ...env, ...WITHHELD });

    // Whatever the setting says, the program runs the tools, under its own permissions and sandbox.
    const serving = await prepareBridge({ ...flags, tools: "host" }, env);
    const { cursor, bridge } = serving;
    const families = flags.replay
      ? (await cursor.models({ discover: "never" })).models
      : await listAccountModels(cursor, env);
    const run = { file, program, intent, env, families };
    const { exitCode, chatIds } = await serveProgram(run, serving).finally(() => bridge.close());
    if (isatty(2)) process.stderr.write(describeRun(name, program, chatIds, env));
    return exitCode;
  },
});

interface ProgramRun {
  file: string;
  program: Program;
  intent: Intent;
  env: Env;
  families: ModelInfo[];
}

/** Runs the program to its end, against a proxy of its own. */
async function serveProgram(
  { file, program, intent: { mode, args, model: named }, env, families }: ProgramRun,
  { bridge, settings, ...serving }: Awaited<ReturnType<typeof prepareBridge>>,
): Promise<{ exitCode: number; chatIds: string[] }> {
  const { name, savedDefaults } = program;
  const stateFolder = join(foldersOf(env).state, "run");
  if (savedDefaults) await finishLeftGuards(name, savedDefaults, stateFolder);
  const memory = new ProgramMemory(join(stateFolder, `${name}.json`), settings.model);
  const { model: chosen, efforts, chats } = await memory.read();

  const context = { mode, args, env, cwd: requireDirectory(".") };
  const menu = new ModelMenu(families, settings.aliases, efforts);
  const model =
    named === undefined
      ? (findChatModel(program.findResumed?.(context, chats), menu) ??
        menu.find(env.CURSORX_MODEL ? undefined : chosen) ??
        menu.require(withoutProvider(settings.model)))
      : menu.require(withoutProvider(named));
  const chatModels = new ChatModels(memory, { menu, model }, program.findResumed && !named ? chats : []);

  const token = newToken();
  const watchedBridge: HandlerOptions["bridge"] = {
    abandon: bridge.abandon.bind(bridge),
    warm: bridge.warm.bind(bridge),
    respond: (asked, ...rest) =>
      chatModels.respond({ ...asked, host: name }, (request) => bridge.respond(request, ...rest)),
  };
  // Codex loses its tools for a model that the list lacks, so a starting model that no picker has gets a row.
  const models: Cursor["models"] = async (query) => {
    const list = await serving.cursor.models(query);
    return { ...list, models: withAliases(list.models, { [model.id]: model.id, ...settings.aliases }) };
  };
  const options = {
    ...serving,
    cursor: { models },
    bridge: watchedBridge,
    settings: { ...settings, model: model.name },
  };
  await using proxy = startProxy({ ...options, token, port: 0, cwd: context.cwd });

  const folder = join(tmpdir(), `cursorx-run-${crypto.randomUUID()}`);
  await Promise.all([removeAtExit(folder), makePrivateFolder(folder)]);
  const { defaultsFile, ...invocation } = await program.configure({
    ...context,
    url: proxy.url,
    token,
    folder,
    menu,
    model,
    named: named !== undefined,
    memory,
  });
  await using guard =
    savedDefaults && defaultsFile
      ? await DefaultsGuard.start(name, savedDefaults, defaultsFile, menu, memory)
      : undefined;

  if (mode === "tui" && isatty(0)) {
    bridge.warm({ host: name, cwd: context.cwd, model: { id: model.name }, webSearch: invocation.webSearch });
  }
  const exitCode = await runProgram(
    file,
    invocation.args,
    { ...env, ...WITHHELD, ...invocation.env },
    { filterInput: invocation.filterInput, onStart: (pid) => guard?.follow(pid) },
  );
  return { exitCode, chatIds: chatModels.usedIds };
}

function findChatModel(chat: Chat | undefined, menu: ModelMenu): LaunchModel | undefined {
  const model = menu.find(chat?.model);
  return model && { ...model, effort: chat?.effort ?? model.effort };
}

/** A cached list says nothing of the login, and a program would show a missing one only after the first prompt. */
async function listAccountModels(cursor: Cursor, env: Env): Promise<ModelInfo[]> {
  const [status, list] = await Promise.all([accountStatus({ env }), cursor.models()]);
  if (status.error) throw status.error;
  if (list.error && list.source === "fallback") throw list.error;
  return list.models;
}
