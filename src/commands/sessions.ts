import { isatty } from "node:tty";
import type { SavedSession } from "../agent/saved-session.ts";
import { applySession, diffSession, listChanges, redoSession, undoSession } from "../agent/session-changes.ts";
import { pruneSessions, removeSessions } from "../agent/session-removal.ts";
import { formatTitle, SessionStore, summarize } from "../agent/session-store.ts";
import { CursorxError } from "../core/errors.ts";
import { type Env, foldersOf, requireDirectory } from "../core/folders.ts";
import { oneLine, quoteForShell } from "../core/printable.ts";
import { onTermination } from "../core/signals.ts";
import { cancelled } from "../cursor/failures.ts";
import { patchLines } from "../repl/display/activity.ts";
import { sessionLines, type SessionRow } from "../repl/display/session-list.ts";
import { sessionMarkdown } from "../repl/export.ts";
import { readTask, requireNoTask } from "../tasks/status.ts";
import { jsonText } from "../terminal/format.ts";
import { print, write } from "../terminal/output.ts";
import { createStyle } from "../terminal/style.ts";
import { describeApply, describeUndo, type UndoReport } from "../workspace/report.ts";
import { waitForSessions } from "./session-wait.ts";
import { defineCommand, type FlagValues, unknownWord } from "./shared/command.ts";
import { prepare } from "./shared/engine.ts";
import { log, reportWarning } from "./shared/messages.ts";

const FLAGS = {
  json: { type: "boolean", description: "With list or show, print JSON. With wait, print the events" },
  timeout: { type: "string", valueHint: "seconds", description: "With wait, give up after this long. The tasks go on" },
  earlier: { type: "boolean", description: "With diff or undo, take the latest turn with changes before the last" },
  all: { type: "boolean", description: "With diff, show the whole session as one patch" },
  commands: { type: "boolean", description: "With undo, also take back what changed while commands ran" },
  "older-than": { type: "string", valueHint: "days", description: "With prune, remove those not used for this long" },
  "dry-run": { type: "boolean", description: "With prune, only say what would be removed" },
  force: { type: "boolean", description: "With rm or prune, also remove changes that were never applied" },
} as const;

interface ActionInput {
  names: string[];
  flags: FlagValues<typeof FLAGS>;
  store: SessionStore;
  env: Env;
}

interface SessionAction {
  /** The names that it takes. A single one defaults to this directory's last session. */
  names: "" | "[NAME]" | "NAME…";
  summary: string;
  flags: (keyof typeof FLAGS)[];
  run(input: ActionInput): Promise<number | void>;
}

const ACTIONS: Record<string, SessionAction> = {
  list: { names: "", summary: "List the sessions and their states (the default)", flags: ["json"], run: list },
  show: { names: "[NAME]", summary: "Print the conversation", flags: ["json"], run: show },
  wait: { names: "NAME…", summary: "Wait for their answers", flags: ["json", "timeout"], run: waitForSessions },
  diff: { names: "[NAME]", summary: "Show what the last turn changed", flags: ["earlier", "all"], run: diff },
  undo: { names: "[NAME]", summary: "Take the last turn's changes back", flags: ["earlier", "commands"], run: undo },
  redo: { names: "[NAME]", summary: "Reverse the last undo", flags: [], run: redo },
  apply: { names: "[NAME]", summary: "Merge the changes in its worktree into the project", flags: [], run: apply },
  rm: { names: "NAME…", summary: "Remove them, with their worktrees", flags: ["force"], run: remove },
  prune: { names: "", summary: "Remove old sessions", flags: ["older-than", "dry-run", "force"], run: prune },
};

const DAY_MS = 86_400_000;

export default defineCommand({
  flags: FLAGS,
  operands: {
    name: "action",
    description: "One of the actions below, and the names of the sessions",
    complete([action, ...names], env) {
      if (action === undefined) return Object.keys(ACTIONS);
      const takes = ACTIONS[action]?.names;
      return takes === "NAME…" || (takes === "[NAME]" && names.length === 0) ? new SessionStore(env).names() : [];
    },
  },
  details: [
    "ACTIONS",
    "",
    ...Object.entries(ACTIONS).map(([name, { names, summary }]) => `  ${`${name} ${names}`.padEnd(16)}${summary}`),
    "",
    "Without a NAME, an action takes this directory's last session.",
  ],

  async run({ flags, operands: [name = "list", ...names], env }) {
    if (!Object.hasOwn(ACTIONS, name)) throw unknownWord("action", name, Object.keys(ACTIONS));
    const action = ACTIONS[name]!;
    const stray = Object.keys(flags).find((flag) => !action.flags.some((known) => known === flag));
    const misuse = (fault: string): CursorxError => new CursorxError("usage", `\`sessions ${name}\` ${fault}.`);
    if (stray) throw misuse(`takes no --${stray}`);
    if (action.names === "" && names.length > 0) throw misuse("takes no names");
    if (action.names === "[NAME]" && names.length > 1) throw misuse("takes one name");
    if (action.names === "NAME…" && names.length === 0) throw misuse("needs the names of sessions");
    return (await action.run({ names, flags, store: new SessionStore(env), env })) ?? 0;
  },
});

async function list({ flags, store, env }: ActionInput): Promise<void> {
  const rows: SessionRow[] = [];
  for await (const [name, session] of store.loadAll(reportWarning))
    rows.push(await describeSession(store, name, session));
  if (flags.json) await print([jsonText(rows, 2)]);
  else if (rows.length === 0) log.info("There are no saved sessions.");
  else await print(sessionLines(rows, createStyle(process.stdout, env), foldersOf(env).home));
}

/** A session that is removed meanwhile, or whose worktree is gone, is listed with what is known of it. */
async function describeSession(store: SessionStore, name: string, loaded: SavedSession): Promise<SessionRow> {
  const summary = summarize(name, loaded);
  const [status, changes] = await Promise.all([
    readTask(store, name, loaded).catch(() => undefined),
    listChanges(store, name, { loaded }).catch(() => undefined),
  ]);
  const { state, activity, error, prompt = "" } = status ?? {};
  // A task that has not reached Cursor has saved no turn.
  const title = summary.title || formatTitle(prompt);
  const files = changes?.files.map(({ path }) => path);
  return { ...summary, title, state, activity, error, files, applied: changes?.applied };
}

async function show(input: ActionInput): Promise<void> {
  const name = await chosenName(input);
  const session = (await input.store.load(name))!;
  await write(input.flags.json ? `${jsonText({ name, ...session }, 2)}\n` : sessionMarkdown(name, session));
}

async function diff(input: ActionInput): Promise<void> {
  const { flags, store, env } = input;
  if (flags.earlier && flags.all) throw new CursorxError("usage", "Give --earlier or --all, not both.");
  const { bytes, remarks } = await diffSession(store, await chosenName(input), { ...flags, binary: !isatty(1) });
  await (isatty(1) ? print(patchLines(bytes.toString(), createStyle(process.stdout, env))) : write(bytes));
  for (const remark of remarks) log.info(oneLine(remark));
}

function undo(input: ActionInput): Promise<number> {
  return rewind(input, (name, signal) => undoSession(input.store, name, { ...input.flags, signal }));
}

function redo(input: ActionInput): Promise<number> {
  return rewind(input, (name, signal) => redoSession(input.store, name, signal));
}

async function apply(input: ActionInput): Promise<number> {
  const name = await chosenName(input);
  // It is all or nothing, so a first Ctrl-C lets it end.
  using _signals = onTermination(() => {});
  const report = await applySession(input.store, name);
  await print(describeApply(report).map(oneLine));
  return report.conflicts.length > 0 ? 1 : 0;
}

async function rewind(
  input: ActionInput,
  work: (name: string, signal: AbortSignal) => Promise<UndoReport>,
): Promise<number> {
  const name = await chosenName(input);
  const interruption = new AbortController();
  using _signals = onTermination(() => interruption.abort());
  const report = await work(name, interruption.signal);
  await print(describeUndo(report).map(oneLine));
  if (!report.complete && interruption.signal.aborted) throw cancelled();
  return report.complete ? 0 : 1;
}

async function remove({ names, flags, store, env }: ActionInput): Promise<number> {
  for (const name of names) await requireNoTask(store, name);
  const { cursor } = await prepare({}, env);
  let exitCode = 0;
  for await (const { name, session, unapplied } of removeSessions(store, names, flags)) {
    if (unapplied) exitCode = 1;
    else if (session?.cursor) await cursor.forget(session.cursor);
    log.info(unapplied ? keptUnapplied(name) : `Removed ${oneLine(name)}.`);
  }
  return exitCode;
}

function keptUnapplied(name: string): string {
  const apply = `cursorx sessions apply ${quoteForShell(name)}`;
  return oneLine(`Kept ${name}, whose worktree has changes that were never applied. Run \`${apply}\`, or add --force.`);
}

async function prune({ flags, store, env }: ActionInput): Promise<void> {
  const { "older-than": days = "", "dry-run": dryRun = false, force } = flags;
  if (!/^\d+(\.\d+)?$/.test(days)) throw new CursorxError("usage", "prune needs --older-than and a number of days.");
  const { cursor } = await prepare({}, env);
  let found = false;
  const before = Date.now() - Number(days) * DAY_MS;
  for await (const old of pruneSessions(store, before, { dryRun, force, onDamage: reportWarning })) {
    found = true;
    const name = oneLine(old.name);
    const kept = old.inUse ? `Kept ${name}, which is in use.` : old.unapplied && keptUnapplied(old.name);
    if (!kept && !dryRun && old.session.cursor) await cursor.forget(old.session.cursor);
    await print([kept || `${dryRun ? "Would remove" : "Removed"} ${name}.`]);
  }
  if (!found) log.info("No session is that old.");
}

async function chosenName({ names, store }: ActionInput): Promise<string> {
  const name = names[0] ?? (await store.last(requireDirectory("."), reportWarning));
  if (name === undefined) {
    throw new CursorxError("usage", "This directory has no saved session.", { hint: "`cursorx sessions` lists all." });
  }
  await store.assertExists(name);
  return name;
}
