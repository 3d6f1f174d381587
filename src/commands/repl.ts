import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { isatty } from "node:tty";
import type { Attachment } from "../agent/attachments.ts";
import type { ConversationContext, ConversationSpec } from "../agent/open-conversation.ts";
import { SessionStore } from "../agent/session-store.ts";
import type { Part } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { type Env, expandHome } from "../core/folders.ts";
import type { Settings } from "../core/settings.ts";
import { detachOnce, type OpenOneShot, type ReplRequest, runOnce } from "../repl/one-shot.ts";
import { readSchema } from "../repl/schema-flag.ts";
import { jsonLine } from "../repl/script-output.ts";
import { EXIT_IN_DOUBT } from "../tasks/outcome.ts";
import { OutputError } from "../terminal/output.ts";
import { ownCommand } from "../wire/own-command.ts";
import type { KeeperSetup } from "./keeper.ts";
import { parseTimeout } from "./session-timeout.ts";
import { defineCommand, type FlagValues } from "./shared/command.ts";
import { CONVERSATION_FLAGS, specOf } from "./shared/conversation-flags.ts";
import { BUDGET_FLAGS, CURSOR_FLAGS, settingsOf } from "./shared/cursor-flags.ts";
import { controlledEngine } from "./shared/engine.ts";
import { warnOf } from "./shared/messages.ts";

const FLAGS = {
  print: { type: "boolean", short: "p", description: "Run one turn: the answer on stdout, progress on stderr" },
  json: { type: "boolean", description: "Run one turn, with its events as NDJSON on stdout" },
  final: { type: "boolean", description: "Run one turn, and print only the text after its last tool call" },
  schema: { type: "string", valueHint: "file", description: "Run one turn, and print only JSON that fits this schema" },
  strict: { type: "boolean", description: "Run one turn, and exit with 5 if a call was refused" },
  detach: { type: "boolean", description: "Start one turn as a task, print its session's name, and exit" },
  worktree: { type: "boolean", description: "Give a new session its own copy of the project" },
  ...CONVERSATION_FLAGS,
  cwd: { type: "string", valueHint: "dir", description: "The workspace (default: this directory)" },
  file: { type: "string", multiple: true, valueHint: "file", description: "Attach a file; may be repeated" },
  image: { type: "string", multiple: true, valueHint: "file", description: "Attach an image; may be repeated" },
  instructions: { type: "string", valueHint: "text", description: "Standing instructions, or @FILE that holds them" },
  "mcp-config": { type: "string", valueHint: "file", description: "More MCP servers, in the form of mcp.json" },
  timeout: { type: "string", valueHint: "seconds", description: "Give up on a turn after this long" },
  continue: { type: "boolean", short: "c", description: "Continue this directory's last session" },
  session: { type: "string", short: "s", valueHint: "name", description: "Continue or start the named session" },
  "no-save": { type: "boolean", description: "Keep no session, and leave --continue alone" },
  warm: { type: "boolean", description: "Run a one-shot in a background cursorx that holds Cursor open" },
  "no-warm": { type: "boolean", description: "Do not, whatever the warm setting says" },
  ...BUDGET_FLAGS,
  ...CURSOR_FLAGS,
} as const;

/** A task is followed through its saved session, which `--no-save` and a replay lack. */
const EXCLUSIVE_FLAGS = [
  ["continue", "session", "no-save"],
  ["detach", "no-save"],
  ["detach", "replay"],
] as const;

type ReplFlags = FlagValues<typeof FLAGS>;

export default defineCommand({
  flags: FLAGS,
  operands: { name: "prompt", description: "What to ask; anything on stdin is added to it" },

  async run({ flags, operands, env }) {
    for (const group of EXCLUSIVE_FLAGS) {
      const [one, other] = group.filter((name) => flags[name]);
      if (other) throw new CursorxError("usage", `Give --${one} or --${other}, not both.`);
    }
    const settings = await settingsOf(flags, env);
    const spec = await readSpec(flags, settings, env);
    const store = new SessionStore(env);
    const request: ReplRequest = {
      text: operands.join(" "),
      attached: await attachments(flags, spec, env),
      notices: findUnattached(flags, operands),
      session: flags.continue ? await lastSession(store, spec.cwd) : flags.session,
      timeoutSeconds: parseTimeout(flags.timeout),
      env,
    };

    const context = async (): Promise<ConversationContext> => ({
      spec,
      store,
      // Cursor, and whatever it has left running, stays for as long as the user does.
      engine: await controlledEngine({ ...settings, idleMinutes: Infinity }, env, flags),
    });
    const { print, json, final, schema, strict, detach, record } = flags;
    const asksForOneTurn = print || json || final || schema || strict || detach;
    if (!asksForOneTurn && isatty(0) && isatty(1)) {
      const { runInteractive } = await import("../repl/interactive.ts");
      await runInteractive(await context(), request);
      return 0;
    }
    const options = { json, final, strict, schema: schema === undefined ? undefined : await readSchema(schema, env) };
    if (detach) {
      const { startTask } = await import("../tasks/start.ts");
      const { session, timeoutSeconds } = request;
      const task = { spec, settings, session, timeoutSeconds, strict, record, schema: options.schema };
      await detachOnce((prompt) => startTask(env, { ...task, prompt }), spec, request, options);
      return 0;
    }
    const cold: OpenOneShot = async (session, onWait) => {
      const { openConversation } = await import("../agent/open-conversation.ts");
      return openConversation(await context(), session, { onWait });
    };
    // A recording is the command's own, and a new worktree needs a Cursor of its own, so a keeper cannot help.
    const isWarm = settings.warm && !flags["no-warm"] && record === undefined && !spec.replaying && !spec.worktree;
    const open = isWarm ? inKeeper(cold, spec, settings, env) : cold;
    return (await runOnce(open, spec, request, options)).inDoubt ? EXIT_IN_DOUBT : 0;
  },

  reportError(error, args) {
    const json = args.find((arg) => arg === "--json" || arg === "--") === "--json";
    if (!json || error instanceof OutputError) return false;
    process.stdout.write(jsonLine({ type: "error", error }));
    return true;
  },
});

async function readSpec(flags: ReplFlags, settings: Settings, env: Env): Promise<ConversationSpec> {
  const { instructions, "mcp-config": mcpConfig, worktree } = flags;
  const spec = { ...specOf(flags, settings, env), worktree };
  if (instructions === undefined && mcpConfig === undefined) return spec;
  const { readInstructions, readMcpConfig } = await import("./session-extras.ts");
  return {
    ...spec,
    instructions: instructions && (await readInstructions(instructions, env)),
    mcpServers: mcpConfig === undefined ? undefined : await readMcpConfig(mcpConfig, env, spec.cwd),
  };
}

/** Opens conversations in a keeper, or with `cold` where none can run. */
function inKeeper(cold: OpenOneShot, spec: ConversationSpec, settings: Settings, env: Env): OpenOneShot {
  const { defaults: _defaults, asked: _asked, ...lasting } = spec;
  const fixed: KeeperSetup = { ...lasting, settings: { ...settings, model: "auto", warm: true } };
  const launch = { env, command: [...ownCommand(), "keeper"], workspace: spec.cwd, fixed };
  return async (session, onWait) => {
    const { openWarm } = await import("../keeper/warm-one-shot.ts");
    return (await openWarm(launch, { session, spec }, onWait)) ?? cold(session, onWait);
  };
}

/** Like any path on a command line, these start from the current directory. */
async function attachments({ file = [], image = [] }: ReplFlags, spec: ConversationSpec, env: Env): Promise<Part[]> {
  if (file.length + image.length === 0) return [];
  const { attach } = await import("../agent/attachments.ts");
  const named = (name: string, onlyImage: boolean): Attachment => ({
    name,
    path: resolve(expandHome(name, env)),
    onlyImage,
  });
  return attach([...file.map((name) => named(name, false)), ...image.map((name) => named(name, true))], spec, env);
}

/** A flag takes one file, so in `--file *.ts` the shell makes all the others words of the prompt. */
function findUnattached({ file = [], image = [] }: ReplFlags, operands: string[]): string[] {
  const attached = [...file, ...image];
  const isFile = (word: string): boolean => existsSync(word) && statSync(word).isFile();
  const strays = attached.length > 0 ? operands.filter((word) => !attached.includes(word) && isFile(word)) : [];
  if (strays.length === 0) return [];
  const flag = file.length > 0 ? "--file" : "--image";
  return [`Not attached, but only named in the prompt: ${strays.join(", ")}. Put ${flag} before each file.`];
}

async function lastSession(store: SessionStore, cwd: string): Promise<string> {
  const name = await store.last(cwd, warnOf);
  if (name !== undefined) return name;
  throw new CursorxError("usage", `There is no session to continue in ${cwd}.`, {
    hint: "Leave out --continue to start one.",
  });
}
