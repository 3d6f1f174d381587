import { CHANGE_COMMANDS, readChangeFlags } from "../agent/change-commands.ts";
import type { Conversation } from "../agent/conversation.ts";
import type { ConversationContext } from "../agent/open-conversation.ts";
import { MODES } from "../agent/options.ts";
import type { SessionSummary } from "../agent/session-store.ts";
import type { Choices } from "../agent/setup.ts";
import { CursorxError } from "../core/errors.ts";
import type { ModelInfo } from "../core/model.ts";
import { oneLine } from "../core/printable.ts";
import { APPROVALS } from "../core/settings.ts";
import { didYouMean } from "../core/suggest.ts";
import { journalFigures } from "../engine/journal-queries.ts";
import { describeTotals } from "../terminal/format.ts";
import { clipped, type Style, wrapped } from "../terminal/style.ts";
import { describeUndo, type UndoReport } from "../workspace/report.ts";
import { errorLines, noticeLines, patchLines } from "./display/activity.ts";
import { sessionLines } from "./display/session-list.ts";
import { modelLabel } from "./display/status-line.ts";
import { exportSession } from "./export.ts";
import { resolveTyped } from "./input/mentions.ts";
import { literal } from "./input/paste.ts";
import type { Terminal } from "./terminal.ts";

/** What a command may see and do. */
export interface Controls {
  readonly terminal: Terminal;
  readonly context: ConversationContext;
  readonly conversation: Conversation;
  /** The account's models, asking Cursor if need be. */
  models(): Promise<ModelInfo[]>;
  /** Whether Cursor has a command or a skill of this name, once it has had the time to say. */
  announced(name: string): Promise<boolean>;
  change(changes: Partial<Choices>): Promise<void>;
  /** Without `commands`, the user is asked about what changed while commands ran. */
  undo(options: { earlier: boolean; commands: boolean }): Promise<UndoReport>;
  redo(): Promise<UndoReport>;
  /** Lets the user pick one of these lines, and resolves to its index. */
  pick(lines: string[]): Promise<number | undefined>;
  /** Leaves this session for a new one, or for the named one, whose end it shows. */
  switchTo(name?: string): Promise<void>;
  leave(): void;
}

interface SlashCommand {
  operand?: string;
  summary: string;
  /** What Tab offers after the command. */
  flags?: string[];
  /** Resolves to the lines to show. */
  run(controls: Controls, operand: string): Promise<string[]>;
}

const LISTED_SESSIONS = 20;
const DESCRIPTION_LENGTH = 100;

const LEAVE: SlashCommand = {
  summary: "Leave",
  async run(controls) {
    controls.leave();
    return [];
  },
};

export const SLASH_COMMANDS: Record<string, SlashCommand> = {
  model: {
    operand: "[id]",
    summary: "List the models, or switch to one",
    async run(controls, id) {
      if (!id) return definitions((await controls.models()).map(defineModel), controls.terminal.style);
      await controls.change({ model: id });
      return say(controls, `The model is now ${modelLabel(controls.conversation)}.`);
    },
  },
  mode: {
    operand: MODES.join("|"),
    summary: "Switch Cursor's mode",
    async run(controls, mode) {
      await controls.change({ mode: requireChoice(mode, MODES) });
      return say(controls, `The mode is now ${mode}.`);
    },
  },
  approve: {
    operand: APPROVALS.join("|"),
    summary: "Change how requests are answered",
    async run(controls, approve) {
      await controls.change({ approve: requireChoice(approve, APPROVALS) });
      return say(controls, `Approval is now ${approve}.`);
    },
  },
  new: {
    operand: "[name]",
    summary: "Start a new session",
    async run(controls, name) {
      if (name && controls.context.store.has(name)) {
        throw new CursorxError("usage", `There is already a session ${name}.`, {
          hint: `/resume ${name} continues it.`,
        });
      }
      await controls.switchTo(name || undefined);
      return say(controls, `New session ${controls.conversation.id}.`);
    },
  },
  clear: {
    summary: "Clear the window, and start a new session",
    async run(controls, name) {
      const lines = await SLASH_COMMANDS.new!.run(controls, name);
      controls.terminal.screen.clear();
      return lines;
    },
  },
  sessions: {
    summary: "List this directory's sessions",
    async run(controls) {
      const sessions = await localSessions(controls);
      if (sessions.length === 0) return say(controls, "This directory has no saved sessions.");
      const more = sessions.length > LISTED_SESSIONS ? say(controls, "`cursorx sessions` lists the rest.") : [];
      return [...sessionLines(sessions.slice(0, LISTED_SESSIONS), controls.terminal.style), ...more];
    },
  },
  resume: {
    operand: "[name]",
    summary: "Continue a session, or pick one",
    async run(controls, name) {
      if (!controls.context.spec.save) throw new CursorxError("usage", "This run neither reads nor saves sessions.");
      const chosen = name || (await pickSession(controls));
      if (!chosen) return [];
      await controls.context.store.assertExists(chosen);
      await controls.switchTo(chosen);
      return say(controls, `Resumed session ${chosen}.`);
    },
  },
  diff: {
    ...CHANGE_COMMANDS.diff,
    operand: "[--earlier|--all]",
    async run(controls, operand) {
      const { style } = controls.terminal;
      const { bytes, remarks } = await controls.conversation.diff(readChangeFlags("diff", operand));
      return [...patchLines(bytes.toString(), style), ...remarks.flatMap((text) => noticeLines(oneLine(text), style))];
    },
  },
  undo: {
    ...CHANGE_COMMANDS.undo,
    operand: "[--earlier]",
    async run(controls, operand) {
      return describeUndo(await controls.undo(readChangeFlags("undo", operand))).flatMap((line) => say(controls, line));
    },
  },
  redo: {
    ...CHANGE_COMMANDS.redo,
    async run(controls, operand) {
      readChangeFlags("redo", operand);
      return describeUndo(await controls.redo()).flatMap((line) => say(controls, line));
    },
  },
  usage: {
    summary: "Count the prompts that were sent",
    async run(controls) {
      const figures = journalFigures(controls.terminal.env, controls.conversation.id);
      if (!figures) return say(controls, "No prompt has been counted yet.");
      const entries: [string, string][] = [
        ["This session", describeTotals(figures.conversation)],
        ["Last hour", describeTotals(figures.lastHour)],
        ["Today", describeTotals(figures.today)],
      ];
      const more = "The last two cover every host. `cursorx usage` and `cursorx logs` tell more.";
      return [...definitions(entries, controls.terminal.style), ...say(controls, more)];
    },
  },
  export: {
    operand: "[file]",
    summary: "Write this session as Markdown",
    async run(controls, file) {
      const { id, cwd, turns } = controls.conversation;
      const typed = file.replace(/^"(.+)"$/, "$1").replaceAll("\\ ", " ");
      const name = typed || `cursorx-${id.replace(/[^\p{L}\p{N}_-]+/gu, "-")}.md`;
      await exportSession(resolveTyped(name, cwd, controls.terminal.env), id, { cwd, turns });
      return say(controls, `Wrote ${name}.`);
    },
  },
  help: { summary: "Show this", run: async (controls) => help(controls) },
  exit: LEAVE,
  quit: LEAVE,
};

const KEYS: [string, string][] = [
  ["@file", "Attach a text file or an image"],
  ["Tab", "Complete a command, model or path"],
  ["Alt-Enter", "New line (or \\ and then Enter)"],
  ["Ctrl-R", "Search the earlier prompts"],
  ["Ctrl-G", "Edit the prompt in $EDITOR"],
  ["Esc", "Cancel the turn"],
  ["Ctrl-C", "Cancel the turn, or clear the line"],
  ["Ctrl-D", "Leave"],
];

/**
 * The command that `line` gives, or `undefined` for a prompt, such as one that starts with `/usr/bin`.
 * One of Cursor's own resolves to `undefined`, since it is sent as a prompt too.
 */
export function slashCommand(line: string): ((controls: Controls) => Promise<string[] | undefined>) | undefined {
  const [, name, operand = ""] = /^\/([\w:-]*)(?:\s+(.*))?$/s.exec(line.trimEnd()) ?? [];
  if (name === undefined) return undefined;
  return async (controls) => {
    if (Object.hasOwn(SLASH_COMMANDS, name)) return SLASH_COMMANDS[name]!.run(controls, literal(operand));
    if (await controls.announced(name)) return undefined;
    const known = [...Object.keys(SLASH_COMMANDS), ...cursorCommands(controls).map((command) => command.name)];
    const slashed = known.map((command) => `/${command}`);
    throw new CursorxError("usage", `Unknown command /${name}.`, {
      hint: `${didYouMean(`/${name}`, slashed)} To send it to Cursor, start the line with a space.`,
    });
  };
}

/** Cursor's commands, less those that have the name of one of ours. */
function cursorCommands({ conversation }: Controls): { name: string; description: string }[] {
  return (conversation.applied?.commands ?? []).filter(({ name }) => !Object.hasOwn(SLASH_COMMANDS, name));
}

function help(controls: Controls): string[] {
  const { style } = controls.terminal;
  const ours = Object.entries(SLASH_COMMANDS).map(([name, { operand = "", summary }]): [string, string] => [
    `/${name} ${operand}`.trim(),
    summary,
  ]);
  const theirs = cursorCommands(controls).map(({ name, description }): [string, string] => [
    oneLine(`/${name}`),
    clipped(oneLine(description), DESCRIPTION_LENGTH),
  ]);
  const announced = theirs.length > 0 ? ["", "Cursor's commands and skills", ...definitions(theirs, style)] : [];
  return [...definitions([...ours, ["", ""], ...KEYS], style), ...announced];
}

/** A model, the endings that its id takes, and its aliases. */
function defineModel(model: ModelInfo): [string, string] {
  const { id, efforts, thinking, fast, contextSizes, options = [], aliases = [] } = model;
  const words = [...efforts, ...(thinking ? ["thinking"] : []), ...(fast ? ["fast"] : [])];
  const details = [
    ...words.map((word) => `-${word}`),
    ...contextSizes.map((size) => `@${size}`),
    ...options.map((option) => `[${option.id}=${option.values.join("|")}]`),
    ...aliases.map(({ name }) => `(${name})`),
  ];
  return [oneLine(id), oneLine(details.join(" "))];
}

/** Two columns, or one above the other in a narrow window. */
function definitions(entries: [term: string, meaning: string][], style: Style): string[] {
  const width = Math.max(...entries.map(([term]) => term.length)) + 2;
  return entries.flatMap(([term, meaning]) => {
    if (!meaning) return [style.paint("cyan", term)];
    return style.columns >= 2 * width
      ? wrapped(meaning, style.columns, style.paint("cyan", term.padEnd(width)))
      : [style.paint("cyan", term), ...wrapped(meaning, style.columns, "  ")];
  });
}

async function localSessions({ context: { store, spec }, terminal }: Controls): Promise<SessionSummary[]> {
  const report = (error: CursorxError): void => terminal.screen.print(errorLines(error, terminal.style));
  return Array.fromAsync(store.summaries(report, spec.cwd));
}

async function pickSession(controls: Controls): Promise<string | undefined> {
  const others = (await localSessions(controls)).filter(({ name }) => name !== controls.conversation.id);
  if (others.length === 0) throw new CursorxError("usage", "This directory has no other session.");
  const index = await controls.pick(sessionLines(others, controls.terminal.style));
  return index === undefined ? undefined : others[index]!.name;
}

function requireChoice<T extends string>(typed: string, values: readonly T[]): T {
  const value = values.find((candidate) => candidate === typed);
  if (value) return value;
  throw new CursorxError("usage", `Choose from ${values.join(", ")}.`);
}

function say({ terminal }: Controls, text: string): string[] {
  return wrapped(oneLine(text), terminal.style.columns);
}
