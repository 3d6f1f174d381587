import { addAbortListener } from "node:events";
import { CursorxError } from "../../core/errors.ts";
import { oneLine } from "../../core/printable.ts";
import { dimmed } from "../../terminal/style.ts";
import { errorLines } from "../display/activity.ts";
import type { Frame } from "../display/screen.ts";
import type { Terminal } from "../terminal.ts";
import { Draft } from "./draft.ts";
import { editExternally } from "./external-editor.ts";
import { HistorySearch } from "./history-search.ts";
import type { Key } from "./keyboard.ts";

export interface Completions {
  /** The end of the text before the cursor, which each candidate would replace. */
  word: string;
  candidates: string[];
}

export type Interrupt = "ctrl-c" | "ctrl-d" | "escape";

export interface LineRequest {
  marker: string;
  /** Drawn above the line while it is edited. */
  header?: () => string[];
  history?: readonly string[];
  complete?: (before: string) => Completions;
  /** Takes the keys that were typed ahead. A question must not: they were not meant as its answer. */
  typeAhead?: boolean;
  /** An entry for which this returns false is discarded, and the user tries again. */
  accepts?: (line: string) => boolean;
  /** The answers that their first key gives by itself, with no Enter. */
  quickAnswers?: readonly string[];
  /** Hears of Ctrl-C, Esc, and Ctrl-D on an empty line. Without it, Ctrl-C discards the line. */
  onInterrupt?: (key: Interrupt) => void;
  signal: AbortSignal;
}

type Position = "left" | "right" | "wordLeft" | "wordRight" | "lineStart" | "lineEnd";

const MOVES: Record<string, Position> = {
  left: "left",
  "ctrl-b": "left",
  right: "right",
  "ctrl-f": "right",
  "ctrl-left": "wordLeft",
  "alt-left": "wordLeft",
  "alt-b": "wordLeft",
  "ctrl-right": "wordRight",
  "alt-right": "wordRight",
  "alt-f": "wordRight",
  home: "lineStart",
  "ctrl-a": "lineStart",
  end: "lineEnd",
  "ctrl-e": "lineEnd",
};
const DELETIONS: Record<string, Position> = { backspace: "left", delete: "right", "ctrl-d": "right" };
/** Ctrl-Y puts back what these keys remove. */
const CUTS: Record<string, Position> = {
  "ctrl-w": "wordLeft",
  "alt-backspace": "wordLeft",
  "alt-d": "wordRight",
  "ctrl-u": "lineStart",
  "ctrl-k": "lineEnd",
};
const LISTED_CANDIDATES = 60;
/** A key is an answer by itself if no other follows this soon. The `a` of "add a test" must allow nothing. */
const LONE_KEY_MS = 400;

/**
 * Reads one entry, which may span lines, and in which what was pasted is `inert`.
 * Resolves to `undefined` on Ctrl-D, or when the signal aborts.
 */
export function readLine(terminal: Terminal, request: LineRequest): Promise<string | undefined> {
  return new Promise((resolve) => new LineEditor(terminal, request, resolve).start());
}

class LineEditor {
  readonly #held = new DisposableStack();
  readonly #draft = new Draft();
  /** The history and then the new entry, with any changes made to them on the way. */
  readonly #entries: string[];
  #entry: number;
  #cut = "";
  #footer: string[] = [];
  #redrawDue = false;
  /** While Ctrl-R searches: the search, and the draft from before it. */
  #searching: { search: HistorySearch; draft: string } | undefined;
  #loneKey: Timer | undefined;

  constructor(
    private readonly terminal: Terminal,
    private readonly request: LineRequest,
    private readonly resolve: (line: string | undefined) => void,
  ) {
    this.#entries = [...(request.history ?? []), ""];
    this.#entry = this.#entries.length - 1;
  }

  start(): void {
    const { keyboard, screen } = this.terminal;
    const { signal, typeAhead } = this.request;
    const giveUp = (): void => this.#finish(undefined);
    if (signal.aborted) return giveUp();
    this.#held.use(addAbortListener(signal, giveUp));
    this.#held.use(screen.show(() => this.#frame()));
    this.#held.use(keyboard.listen((key) => this.#press(key)));
    while (typeAhead && keyboard.backlog.length > 0 && !this.#held.disposed) this.#press(keyboard.backlog.shift()!);
  }

  #press(key: Key): void {
    const draft = this.#draft;
    this.#footer = [];
    clearTimeout(this.#loneKey);
    if (this.#searchTakes(key)) this.#hint(this.#searching?.search.label ?? "");
    else if (key.name === "text") this.#type(key.text);
    else if (key.name === "ctrl-d" && !draft.text) this.#endInput();
    else if (key.name in MOVES) draft.cursor = draft[MOVES[key.name]!];
    else if (key.name in DELETIONS) draft.cutTo(draft[DELETIONS[key.name]!]);
    else if (key.name in CUTS) this.#cut = draft.cutTo(draft[CUTS[key.name]!]);
    else this.#command(key.name);
    // The screen is redrawn once for all the keys that arrived together.
    if (this.#redrawDue) return;
    this.#redrawDue = true;
    setImmediate(() => {
      this.#redrawDue = false;
      if (!this.#held.disposed) this.terminal.screen.refresh();
    });
  }

  #type(text: string): void {
    const isFirst = this.#draft.text === "" && text.length === 1;
    this.#draft.insert(text);
    const answer = isFirst && this.request.quickAnswers?.find((word) => word.startsWith(text.toLowerCase()));
    if (!answer) return;
    this.#loneKey = setTimeout(() => {
      this.terminal.keyboard.discardRest(answer.slice(1));
      this.#finish(text);
    }, LONE_KEY_MS);
  }

  /** Esc and its like give a search up. Any other key that is not the search's ends it on what it has found. */
  #searchTakes(key: Key): boolean {
    const { history } = this.request;
    if (!this.#searching) {
      if (key.name === "ctrl-r" && history)
        this.#searching = { search: new HistorySearch(history), draft: this.#draft.text };
      return this.#searching !== undefined;
    }
    const { search, draft } = this.#searching;
    const givesUp = ["escape", "ctrl-c", "ctrl-g"].includes(key.name);
    const goesOn = search.press(key);
    this.#draft.set(givesUp ? draft : (search.found ?? draft));
    if (!goesOn) this.#searching = undefined;
    return goesOn || givesUp;
  }

  #command(name: string): void {
    const { keyboard, screen } = this.terminal;
    switch (name) {
      case "return":
      case "enter":
        return this.#enter();
      case "alt-return":
        return this.#draft.insert("\n");
      case "up":
      case "ctrl-p":
        return this.#step(-1);
      case "down":
      case "ctrl-n":
        return this.#step(1);
      case "tab":
        return this.#complete();
      case "ctrl-y":
        return this.#draft.insert(this.#cut);
      case "ctrl-l":
        return screen.clear();
      case "ctrl-g":
        return this.#editExternally();
      case "ctrl-c":
        return this.#interrupt();
      case "escape":
        return this.request.onInterrupt?.(name);
      case "ctrl-z":
        if (process.platform !== "win32") this.#withoutFrame(() => keyboard.lend(() => process.kill(0, "SIGTSTP")));
    }
  }

  #enter(): void {
    const draft = this.#draft;
    if (draft.before.endsWith("\\")) {
      draft.cutTo(draft.left);
      draft.insert("\n");
    } else if (this.request.accepts?.(draft.text) === false) {
      draft.set("");
      this.#hint("That is not one of the choices.");
    } else this.#finish(draft.text);
  }

  #step(direction: -1 | 1): void {
    const next = this.#entries[this.#entry + direction];
    if (this.#draft.moveLine(direction) || next === undefined) return;
    this.#entries[this.#entry] = this.#draft.text;
    this.#entry += direction;
    this.#draft.set(next);
  }

  #complete(): void {
    const { word, candidates } = this.request.complete?.(this.#draft.before) ?? { word: "", candidates: [] };
    if (candidates.length === 0) return;
    const common = candidates.reduce(commonPrefix);
    if (common.length >= word.length) {
      this.#draft.cutTo(this.#draft.cursor - word.length);
      this.#draft.insert(common);
    }
    if (candidates.length === 1) return;
    const names = candidates.slice(0, LISTED_CANDIDATES).map(oneLine);
    this.#hint(names.join("  ") + (candidates.length > names.length ? "  …" : ""));
  }

  #endInput(): void {
    this.request.onInterrupt?.("ctrl-d");
    this.#finish(undefined);
  }

  #interrupt(): void {
    if (this.request.onInterrupt) return this.request.onInterrupt("ctrl-c");
    if (!this.#draft.text) return this.#hint("Ctrl-D leaves.");
    this.#cut = this.#draft.text;
    this.#draft.set("");
  }

  #editExternally(): void {
    const { keyboard, style, env } = this.terminal;
    try {
      this.#draft.set(this.#withoutFrame(() => keyboard.lend(() => editExternally(this.#draft.text, env))));
    } catch (thrown) {
      this.#footer = errorLines(CursorxError.from(thrown), style);
    }
  }

  #withoutFrame<T>(action: () => T): T {
    using _blank = this.terminal.screen.show(() => ({ lines: [] }));
    return action();
  }

  #hint(text: string): void {
    this.#footer = text ? dimmed(text, this.terminal.style) : [];
  }

  #finish(line: string | undefined): void {
    clearTimeout(this.#loneKey);
    this.#held.dispose();
    this.resolve(line);
  }

  #frame(): Frame {
    const { marker, header } = this.request;
    const above = header?.() ?? [];
    const indent = Bun.stringWidth(marker);
    const { rows, row, column } = this.#draft.layout(Math.max(2, this.terminal.style.columns - indent));
    const body = rows.map((text, index) => (index === 0 ? marker : " ".repeat(indent)) + text);
    return {
      lines: [...above, ...body, ...this.#footer],
      cursor: { row: above.length + row, column: indent + column },
    };
  }
}

function commonPrefix(first: string, second: string): string {
  let prefix = "";
  for (const character of first) {
    if (!second.startsWith(prefix + character)) break;
    prefix += character;
  }
  return prefix;
}
