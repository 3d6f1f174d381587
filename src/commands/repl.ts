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
import { findMissingServers } from "../cursor/missing-servers.ts";
import { detachOnce, type OpenOneShot, type ReplRequest, runOnce } from "../repl/one-shot.ts";
import { jsonLine } from "../repl/script-output.ts";
import { EXIT_IN_DOUBT } from "../tasks/outcome.ts";
import { OutputError } from "../terminal/output.ts";
import { ownCommand } from "../wire/own-command.ts";
import type { KeeperSetup } from "./keeper.ts";
import { readInstructions, readMcpConfig, readSchema } from "./repl-values.ts";
import { defineCommand, type FlagValues, parseTimeout } from "./shared/command.ts";
import { CONVERSATION_FLAGS, createSpec } from "./shared/conversation-flags.ts";
import { BUDGET_FLAGS, CURSOR_FLAGS, loadFlagSettings } from "./shared/cursor-flags.ts";
import { controlledEngine } from "./shared/engine.ts";
import { reportWarning } from "./shared/messages.ts";

const FLAGS = {
  print: { type: "boolean", short: "p", description: "Run one turn, print its answer and exit" },
  json: { type: "boolean", description: "Like -p, but print each event as a line of JSON" },
  final: { type: "boolean", description: "Like -p, but print only the text after the last tool call" },
  schema: { type: "string", valueHint: "file", description: "Like -p, but print only JSON that fits this JSON Schema" },
  strict: { type: "boolean", description: "Like -p, but exit with 5 if a tool call was refused" },
  detach: { type: "boolean", description: "Run the turn in the background, and print its session's name" },
  continue: { type: "boolean", short: "c", description: "Continue this directory's last session" },
  session: { type: "string", short: "s", valueHint: "name", description: "Continue or start the named session" },
  "no-save": { type: "boolean", description: "Do not save the session" },
  worktree: { type: "boolean", description: "Give a new session its own copy of the project" },
  ...CONVERSATION_FLAGS,
  cwd: { type: "string", valueHint: "dir", description: "Work in this directory" },
  file: { type: "string", multiple: true, valueHint: "file", description: "Attach a file (repeatable)" },
  image: { type: "string", multiple: true, valueHint: "file", description: "Attach an image (repeatable)" },
  instructions: { type: "string", valueHint: "text", description: "Give standing instructions, as text or as @FILE" },
  "mcp-config": { type: "string", valueHint: "file", description: "Add the MCP servers of this mcp.json" },
  timeout: { type: "string", valueHint: "seconds", description: "Give up on a turn after this long" },
  warm: { type: "boolean", description: "With -p, leave Cursor running so that the next command is quicker" },
  "no-warm": { type: "boolean", description: "With -p, start a new Cursor even if the warm setting is on" },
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
  operands: { name: "prompt", description: "What to ask. Text on stdin is added to it" },
  details: [
    "EXAMPLES",
    "",
    "  cursorx                                    Talk at the terminal",
    '  git diff | cursorx -p "Review this"        Run one turn',
    '  cursorx -p --detach -s fix "Fix the bug"   Leave it running, for `cursorx sessions wait fix`',
  ],

  async run({ flags, operands, env }) {
    for (const group of EXCLUSIVE_FLAGS) {
      const [one, other] = group.filter((name) => flags[name]);
      if (other) throw new CursorxError("usage", `Give --${one} or --${other}, not both.`);
    }
    const settings = await loadFlagSettings(flags, env);
    const spec = await readSpec(flags, settings, env);
    const store = new SessionStore(env);
    const request: ReplRequest = {
      text: operands.join(" "),
      attached: await readAttachments(flags, spec, env),
      notices: [...findUnattached(flags, operands), ...findMissingServers(spec.mcpServers ?? [], env, spec.cwd)],
      session: flags.continue ? await findLastSession(store, spec.cwd) : flags.session,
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
  const spec = createSpec(flags, settings, env);
  return {
    ...spec,
    worktree,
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

/** Like any path on a command line, those of `--file` and `--image` start from the current directory. */
async function readAttachments(
  { file = [], image = [] }: ReplFlags,
  spec: ConversationSpec,
  env: Env,
): Promise<Part[]> {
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

async function findLastSession(store: SessionStore, cwd: string): Promise<string> {
  const name = await store.last(cwd, reportWarning);
  if (name !== undefined) return name;
  throw new CursorxError("usage", `There is no session to continue in ${cwd}.`, {
    hint: "Leave out --continue to start one.",
  });
}
