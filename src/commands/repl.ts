import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { isatty } from "node:tty";
import type { Attachment } from "../agent/attachments.ts";
import type { ConversationContext, ConversationSpec } from "../agent/open-conversation.ts";
import { APPROVALS, MODES } from "../agent/options.ts";
import { SessionStore } from "../agent/session-store.ts";
import type { Part } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { type Env, expandHome, requireDirectory } from "../core/folders.ts";
import type { Settings } from "../core/settings.ts";
import { checkRules } from "../cursor/permission-rules.ts";
import { type OpenOneShot, type ReplRequest, runOnce } from "../repl/one-shot.ts";
import { readSchema } from "../repl/schema-flag.ts";
import { jsonLine } from "../repl/script-output.ts";
import { OutputError } from "../terminal/output.ts";
import { ownCommand } from "../wire/own-command.ts";
import type { KeeperSetup } from "./keeper.ts";
import { defineCommand, type FlagValues } from "./shared/command.ts";
import { BUDGET_FLAGS, CURSOR_FLAGS, settingsOf } from "./shared/cursor-flags.ts";
import { controlledEngine } from "./shared/engine.ts";
import { warnOf } from "./shared/messages.ts";

/** A timer cannot wait much longer. */
const MAX_TIMEOUT_SECONDS = 2_000_000;
const EXIT_IN_DOUBT = 5;

const FLAGS = {
  print: { type: "boolean", short: "p", description: "Run one turn: the answer on stdout, progress on stderr" },
  json: { type: "boolean", description: "Run one turn, with its events as NDJSON on stdout" },
  final: { type: "boolean", description: "Run one turn, and print only the text after its last tool call" },
  schema: { type: "string", valueHint: "file", description: "Run one turn, and print only JSON that fits this schema" },
  strict: { type: "boolean", description: "Run one turn, and exit with 5 if a call was refused" },
  model: { type: "string", short: "m", valueHint: "id", description: "A model from `cursorx models`" },
  mode: { type: "string", options: MODES, description: "Cursor's mode" },
  cwd: { type: "string", valueHint: "dir", description: "The workspace (default: this directory)" },
  file: { type: "string", multiple: true, valueHint: "file", description: "Attach a file; may be repeated" },
  image: { type: "string", multiple: true, valueHint: "file", description: "Attach an image; may be repeated" },
  approve: { type: "string", options: APPROVALS, description: "How to answer Cursor's permission requests" },
  allow: { type: "string", multiple: true, valueHint: "rule", description: "Allow, as in Shell(git); may be repeated" },
  deny: { type: "string", multiple: true, valueHint: "rule", description: "Deny, as in Write(**); may be repeated" },
  "read-only": { type: "boolean", description: "No write and no shell, whatever --approve says" },
  trust: { type: "boolean", description: "Let Cursor run the project's own hooks" },
  timeout: { type: "string", valueHint: "seconds", description: "Give up on a turn after this long" },
  continue: { type: "boolean", short: "c", description: "Continue this directory's last session" },
  session: { type: "string", short: "s", valueHint: "name", description: "Continue or start the named session" },
  "no-save": { type: "boolean", description: "Keep no session, and leave --continue alone" },
  warm: { type: "boolean", description: "Run a one-shot in a background cursorx that holds Cursor open" },
  "no-warm": { type: "boolean", description: "Do not, whatever the warm setting says" },
  ...BUDGET_FLAGS,
  ...CURSOR_FLAGS,
} as const;

type ReplFlags = FlagValues<typeof FLAGS>;

export default defineCommand({
  flags: FLAGS,
  operands: { name: "prompt", description: "What to ask; anything on stdin is added to it" },

  async run({ flags, operands, env }) {
    const [one, other] = (["continue", "session", "no-save"] as const).filter((name) => flags[name]);
    if (other) throw new CursorxError("usage", `Give --${one} or --${other}, not both.`);
    const settings = await settingsOf(flags, env);
    const spec = specOf(flags, settings, env);
    const store = new SessionStore(env);
    const request: ReplRequest = {
      text: operands.join(" "),
      attached: await attachments(flags, spec, env),
      notices: findUnattached(flags, operands),
      session: flags.continue ? await lastSession(store, spec.cwd) : flags.session,
      timeoutSeconds: flags.timeout === undefined ? undefined : secondsOf(flags.timeout),
      env,
    };

    const context = async (): Promise<ConversationContext> => ({
      spec,
      store,
      // Cursor, and whatever it has left running, stays for as long as the user does.
      engine: await controlledEngine({ ...settings, idleMinutes: Infinity }, env, flags),
    });
    const { print, json, final, schema, strict } = flags;
    const asksForOneTurn = print || json || final || schema || strict;
    if (!asksForOneTurn && isatty(0) && isatty(1)) {
      const { runInteractive } = await import("../repl/interactive.ts");
      await runInteractive(await context(), request);
      return 0;
    }
    const cold: OpenOneShot = async (session, onWait) => {
      const { openConversation } = await import("../agent/open-conversation.ts");
      return openConversation(await context(), session, { onWait });
    };
    // A recording is the command's own, so it cannot be left to a keeper.
    const isWarm = settings.warm && !flags["no-warm"] && flags.record === undefined && !spec.replaying;
    const open = isWarm ? inKeeper(cold, spec, settings, env) : cold;
    const options = { json, final, strict, schema: schema === undefined ? undefined : await readSchema(schema, env) };
    return (await runOnce(open, spec, request, options)).inDoubt ? EXIT_IN_DOUBT : 0;
  },

  reportError(error, args) {
    const json = args.find((arg) => arg === "--json" || arg === "--") === "--json";
    if (!json || error instanceof OutputError) return false;
    process.stdout.write(jsonLine({ type: "error", error }));
    return true;
  },
});

function specOf(flags: ReplFlags, settings: Settings, env: Env): ConversationSpec {
  const { allow = [], deny = [] } = flags;
  checkRules([...allow, ...deny]);
  const replaying = flags.replay !== undefined;
  return {
    cwd: requireDirectory(expandHome(flags.cwd ?? ".", env)),
    // A replay starts no Cursor that could run a hook, and must not pass for a real session.
    policy: { readOnly: flags["read-only"], allow, deny, trust: flags.trust || replaying },
    save: !flags["no-save"] && !replaying,
    replaying,
    defaults: { model: settings.model, mode: "agent", approve: settings.approve },
    asked: { model: flags.model, mode: flags.mode },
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

function secondsOf(text: string): number {
  const seconds = Number(text);
  if (seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS) return seconds;
  throw new CursorxError(
    "usage",
    `--timeout must be a number of seconds above 0 and at most ${MAX_TIMEOUT_SECONDS}, not ${JSON.stringify(text)}.`,
  );
}
