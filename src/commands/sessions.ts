import { isatty } from "node:tty";
import type { SavedSession } from "../agent/saved-session.ts";
import { SessionStore } from "../agent/session-store.ts";
import { CursorxError } from "../core/errors.ts";
import { type Env, requireDirectory } from "../core/folders.ts";
import { oneLine } from "../core/printable.ts";
import { patchLines } from "../repl/display/activity.ts";
import { sessionLines } from "../repl/display/session-list.ts";
import { sessionMarkdown } from "../repl/export.ts";
import { EditLog } from "../repl/undo/edit-log.ts";
import { jsonText } from "../terminal/format.ts";
import { styleOf } from "../terminal/style.ts";
import { defineCommand, type FlagValues, unknownWord } from "./shared/command.ts";
import { prepare } from "./shared/engine.ts";
import { log, warnOf } from "./shared/messages.ts";

const FLAGS = {
  json: { type: "boolean", description: "list, show: print JSON" },
  earlier: { type: "boolean", description: "diff, undo: the latest turn with edits before the last" },
  "older-than": { type: "string", valueHint: "days", description: "prune: those not used for this long" },
  "dry-run": { type: "boolean", description: "prune: only say what would go" },
} as const;

interface ActionInput {
  names: string[];
  flags: FlagValues<typeof FLAGS>;
  store: SessionStore;
  env: Env;
}

interface SessionAction {
  /** Where it takes one name, that defaults to this directory's last session. */
  names: "none" | "one" | "some";
  flags: (keyof typeof FLAGS)[];
  run(input: ActionInput): Promise<number | void>;
}

const ACTIONS: Record<string, SessionAction> = {
  list: { names: "none", flags: ["json"], run: list },
  show: { names: "one", flags: ["json"], run: show },
  diff: { names: "one", flags: ["earlier"], run: diff },
  undo: { names: "one", flags: ["earlier"], run: undo },
  // `--json` changes nothing here, and scripts may pass it.
  rm: { names: "some", flags: ["json"], run: remove },
  prune: { names: "none", flags: ["older-than", "dry-run"], run: prune },
};

const DAY_MS = 86_400_000;

export default defineCommand({
  flags: FLAGS,
  operands: {
    name: "action",
    description: "list (the default), show [NAME], diff [NAME], undo [NAME], rm NAME… or prune",
    complete([action, ...names], env) {
      if (action === undefined) return Object.keys(ACTIONS);
      const takes = ACTIONS[action]?.names;
      return takes === "some" || (takes === "one" && names.length === 0) ? new SessionStore(env).names() : [];
    },
  },

  async run({ flags, operands: [name = "list", ...names], env }) {
    if (!Object.hasOwn(ACTIONS, name)) throw unknownWord("action", name, Object.keys(ACTIONS));
    const action = ACTIONS[name]!;
    const stray = Object.keys(flags).find((flag) => !action.flags.some((known) => known === flag));
    if (stray) throw new CursorxError("usage", `${name} takes no --${stray}.`);
    if (action.names === "none" && names.length > 0) throw new CursorxError("usage", `${name} takes no names.`);
    if (action.names === "one" && names.length > 1) throw new CursorxError("usage", `${name} takes one name.`);
    if (action.names === "some" && names.length === 0) throw new CursorxError("usage", "Name the sessions to remove.");
    return (await action.run({ names, flags, store: new SessionStore(env), env })) ?? 0;
  },
});

async function list({ flags, store, env }: ActionInput): Promise<void> {
  const sessions = await Array.fromAsync(store.summaries(warnOf));
  if (flags.json) console.log(jsonText(sessions, 2));
  else if (sessions.length === 0) log.info("There are no saved sessions.");
  else console.log(sessionLines(sessions, styleOf(process.stdout, env), true).join("\n"));
}

async function show(input: ActionInput): Promise<void> {
  const { name, session } = await chosenSession(input);
  process.stdout.write(input.flags.json ? `${jsonText({ name, ...session }, 2)}\n` : sessionMarkdown(name, session));
}

async function diff(input: ActionInput): Promise<void> {
  const { edits } = await chosenSession(input);
  const { patch, omissions } = await edits.diff(input.env, input.flags);
  if (!isatty(1)) process.stdout.write(patch);
  else if (patch) console.log(patchLines(patch, styleOf(process.stdout, input.env)).join("\n"));
  for (const omission of omissions) log.info(oneLine(omission));
}

async function undo(input: ActionInput): Promise<number> {
  const { name, edits } = await chosenSession(input);
  using _lock = await input.store.lockAtOnce(name);
  const { lines, complete } = await edits.undo(input.flags);
  console.log(lines.map(oneLine).join("\n"));
  return complete ? 0 : 1;
}

async function remove({ names, store, env }: ActionInput): Promise<void> {
  const { cursor } = await prepare({}, env);
  for await (const { name, session } of store.remove(names)) {
    if (session?.cursor) await cursor.forget(session.cursor);
    log.info(`Removed ${oneLine(name)}.`);
  }
}

async function prune({ flags, store, env }: ActionInput): Promise<void> {
  const { "older-than": days = "", "dry-run": dryRun = false } = flags;
  if (!/^\d+(\.\d+)?$/.test(days)) throw new CursorxError("usage", "prune needs --older-than and a number of days.");
  const { cursor } = await prepare({}, env);
  let found = false;
  for await (const old of store.prune(Date.now() - Number(days) * DAY_MS, { dryRun, onDamage: warnOf })) {
    found = true;
    const name = oneLine(old.name);
    if (!old.inUse && !dryRun && old.session.cursor) await cursor.forget(old.session.cursor);
    console.log(old.inUse ? `Kept ${name}, which is in use.` : `${dryRun ? "Would remove" : "Removed"} ${name}.`);
  }
  if (!found) log.info("No session is that old.");
}

async function chosenSession({
  names,
  store,
}: ActionInput): Promise<{ name: string; session: SavedSession; edits: EditLog }> {
  const name = names[0] ?? (await store.last(requireDirectory("."), warnOf));
  if (name === undefined) {
    throw new CursorxError("usage", "This directory has no saved session.", { hint: "`cursorx sessions` lists all." });
  }
  await store.assertExists(name);
  const session = (await store.load(name))!;
  return { name, session, edits: new EditLog(session.cwd, store.undoPath(name)) };
}
