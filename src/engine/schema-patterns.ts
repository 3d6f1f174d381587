/** A schema's `pattern` is written for its author's engine, which is as often Python's or Rust's as JavaScript's. */

export interface Pattern {
  test(text: string): boolean;
  /** Ajv tells patterns apart by this. */
  toString(): string;
}

const LEADING_FLAGS = /^(\^?)\(\?([imsu]+)\)/;
const ESCAPE = String.raw`\\(?:[pPx]\{[^}]*\}|[pP][A-Z]|[^])`;
const IN_CLASS = new RegExp(String.raw`${ESCAPE}|\[:\w+:\]`, "gu");
const OUTSIDE_CLASS = new RegExp(
  String.raw`${ESCAPE}|\[\^?\]?(?:\\[^]|\[:\w+:\]|[^\]\\])*\]|\(\?P<|\(\?P=\w+\)|\{,(?=\d+\})`,
  "gu",
);

const POSIX_CLASSES: Record<string, string> = {
  "[:alnum:]": "a-zA-Z0-9",
  "[:alpha:]": "a-zA-Z",
  "[:digit:]": "0-9",
  "[:lower:]": "a-z",
  "[:space:]": String.raw`\s`,
  "[:upper:]": "A-Z",
  "[:xdigit:]": "a-fA-F0-9",
};
const RESPELLED: Record<string, string> = {
  "\\A": "(?<![^])",
  "\\z": "(?![^])",
  "\\Z": "(?![^])",
  "(?P<": "(?<",
  "{,": "{0,",
};
/** Outside JavaScript, words and digits are those of any script. */
const ANY_SCRIPT: Record<string, string> = {
  "\\w": String.raw`\p{IDC}`,
  "\\W": String.raw`\P{IDC}`,
  "\\d": String.raw`\p{Nd}`,
  "\\D": String.raw`\P{Nd}`,
};
const WORD_EDGE = String.raw`(?:(?<=\p{IDC})(?!\p{IDC})|(?<!\p{IDC})(?=\p{IDC}))`;
/** Without the flag `u`, JavaScript would take these for plain characters. */
const FOREIGN_SYNTAX = /\\[^\W\d_bBdDsSwWfnrtvux]|\\x\{|\[:|&&|\{,/;

/** Compiles a pattern that accepts what any engine's reading does. Gives `undefined` if no reading is faithful. */
export function compilePattern(pattern: string): Pattern | undefined {
  const readings = [asJavaScript(pattern), ...asPythonOrRust(pattern)].filter((reading) => reading !== undefined);
  if (readings.length === 0) return undefined;
  return { test: (text) => readings.some((reading) => reading.test(text)), toString: () => pattern };
}

function asJavaScript(pattern: string): RegExp | undefined {
  return tryRegExp(pattern, "u") ?? (FOREIGN_SYNTAX.test(pattern) ? undefined : tryRegExp(pattern, ""));
}

/** Rust nests one class in another, as the flag `v` does, and Python does not. */
function asPythonOrRust(pattern: string): (RegExp | undefined)[] {
  const flags = LEADING_FLAGS.exec(pattern)?.[2]?.replace("u", "") ?? "";
  const source = pattern.replace(LEADING_FLAGS, "$1").replace(OUTSIDE_CLASS, (token) => {
    if (token.startsWith("[")) return respellClass(token);
    if (token.startsWith("(?P=")) return `\\k<${token.slice(4, -1)}>`;
    return token === "\\b" ? WORD_EDGE : (RESPELLED[token] ?? respellEscape(token));
  });
  return ["u", "v"].map((unicode) => tryRegExp(source, unicode + flags));
}

/** Outside JavaScript, a `]` that comes first is a member of the class. */
function respellClass(token: string): string {
  return token
    .replace(IN_CLASS, (inner) => POSIX_CLASSES[inner] ?? respellEscape(inner))
    .replace(/^(\[\^?)\]/, "$1\\]");
}

function respellEscape(token: string): string {
  if (/^\\[^a-z\d]$/iu.test(token)) return `\\u{${token.codePointAt(1)!.toString(16)}}`;
  if (token.startsWith("\\x{")) return `\\u${token.slice(2)}`;
  const [, kind, name] = /^(\\[pP])\{?(\w+)\}?$/.exec(token) ?? [];
  if (!name) return ANY_SCRIPT[token] ?? token;
  return tryRegExp(`${kind}{${name}}`, "u") ? `${kind}{${name}}` : `${kind}{Script=${name}}`;
}

function tryRegExp(source: string, flags: string): RegExp | undefined {
  try {
    return new RegExp(source, flags);
  } catch {
    return undefined;
  }
}
