import { resolve } from "node:path";
import { isatty } from "node:tty";
import { APPROVALS, MODES } from "../agent/options.ts";
import { SessionStore } from "../agent/session-store.ts";
import { CursorxError } from "../core/errors.ts";
import { type Env, expandHome, requireDirectory } from "../core/folders.ts";
import type { Part } from "../core/content.ts";
import type { Attachment } from "../repl/attachments.ts";
import { type OpenOneShot, type ReplRequest, runOnce } from "../repl/one-shot.ts";
import { jsonLine, OutputError } from "../repl/script-output.ts";
import type { ConversationSpec } from "../repl/workspace.ts";
import { defineCommand } from "./command.ts";
import { BUDGET_FLAGS, CURSOR_FLAGS, prepare } from "./cursor-flags.ts";
import { warnOf } from "./messages.ts";

/** A timer cannot wait much longer. */
const MAX_TIMEOUT_SECONDS = 2_000_000;

export default defineCommand({
  flags: {
    print: { type: "boolean", short: "p", description: "Run one turn: the answer on stdout, progress on stderr" },
    json: { type: "boolean", description: "Run one turn, with its events as NDJSON on stdout" },
    model: { type: "string", short: "m", valueHint: "id", description: "A model from `cursorx models`" },
    mode: { type: "string", options: MODES, description: "Cursor's mode" },
    cwd: { type: "string", valueHint: "dir", description: "The workspace (default: this directory)" },
    file: { type: "string", multiple: true, valueHint: "file", description: "Attach a file; may be repeated" },
    image: { type: "string", multiple: true, valueHint: "file", description: "Attach an image; may be repeated" },
    approve: { type: "string", options: APPROVALS, description: "How to answer Cursor's permission requests" },
    "read-only": { type: "boolean", description: "No write and no shell, whatever --approve says" },
    timeout: { type: "string", valueHint: "seconds", description: "Give up on a turn after this long" },
    continue: { type: "boolean", short: "c", description: "Continue this directory's last session" },
    session: { type: "string", short: "s", valueHint: "name", description: "Continue or start the named session" },
    ...BUDGET_FLAGS,
    ...CURSOR_FLAGS,
  },
  operands: { name: "prompt", description: "What to ask; anything on stdin is added to it" },

  async run({ flags, operands, env }) {
    if (flags.continue && flags.session) throw new CursorxError("usage", "Give --continue or --session, not both.");
    const { settings, cursor } = await prepare(flags, env);
    const store = new SessionStore(env);
    const spec: ConversationSpec = {
      cwd: requireDirectory(expandHome(flags.cwd ?? ".", env)),
      policy: { readOnly: flags["read-only"] },
      // A replay must not pass for a real session.
      save: !flags.replay,
      replaying: Boolean(flags.replay),
      defaults: { model: settings.model, mode: "agent", approve: settings.approve },
      asked: { model: flags.model, mode: flags.mode },
    };
    const request: ReplRequest = {
      text: operands.join(" "),
      attached: await attachments(flags, spec, env),
      session: flags.continue ? await lastSession(store, spec.cwd) : flags.session,
      timeoutSeconds: flags.timeout === undefined ? undefined : secondsOf(flags.timeout),
      env,
    };

    if (flags.print || flags.json || !isatty(0) || !isatty(1)) {
      const open: OpenOneShot = async (session, onWait) => {
        const { openConversation } = await import("../repl/workspace.ts");
        return openConversation({ spec, cursor, store }, session, { onWait });
      };
      await runOnce(open, spec, request, flags.json ?? false);
    } else {
      const { runInteractive } = await import("../repl/interactive.ts");
      await runInteractive({ spec, cursor, store }, request);
    }
    return 0;
  },

  reportError(error, args) {
    const json = args.find((arg) => arg === "--json" || arg === "--") === "--json";
    if (!json || error instanceof OutputError) return false;
    process.stdout.write(jsonLine({ type: "error", error }));
    return true;
  },
});

/** Like any path on a command line, these start from the current directory. */
async function attachments(
  { file = [], image = [] }: { file?: string[]; image?: string[] },
  spec: ConversationSpec,
  env: Env,
): Promise<Part[]> {
  if (file.length + image.length === 0) return [];
  const { attach } = await import("../repl/attachments.ts");
  const named = (name: string, onlyImage: boolean): Attachment => ({
    name,
    path: resolve(expandHome(name, env)),
    onlyImage,
  });
  return attach([...file.map((name) => named(name, false)), ...image.map((name) => named(name, true))], spec, env);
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
