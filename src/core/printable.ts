/** A control sequence, a string such as a window title, or a short escape. None goes past the end of its line. */
const ESCAPE =
  // oxlint-disable-next-line no-control-regex
  /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]?|\x1b[\]PX^_][^\x07\x1b\x9c\n]*(?:[\x07\x9c]|\x1b\\)?|\x1b[ -/]*[0-~]?/g;

/** Text that cannot steer a terminal: no escape sequences, and no control characters but tab and newline. */
export function printable(text: string): string {
  return text.replace(ESCAPE, "").replace(/[^\P{Cc}\t\n]/gu, "");
}

/** Printable text on one line, with single spaces. It cannot reorder what follows it, such as a table's next column. */
export function oneLine(text: string): string {
  return printable(text)
    .replace(/\p{Bidi_Control}/gu, "")
    .replace(/\s+/g, " ")
    .trim();
}

/** Spells out what `printable` would drop, and what would reorder a line, for text that a user must approve. */
export function spelledOut(text: string): string {
  return text.replace(/[^\P{Cc}\t\n]|\p{Bidi_Control}/gu, (hidden) => `\\u{${hidden.codePointAt(0)!.toString(16)}}`);
}

/** The first `length` characters, and an ellipsis if there were more. */
export function truncate(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;
}

/** The word as a user would type it in their shell. */
export function quoteForShell(word: string): string {
  if (/^[\w./:=@-]+$/.test(word)) return word;
  return process.platform === "win32" ? `"${word}"` : `'${word.replaceAll("'", String.raw`'\''`)}'`;
}
