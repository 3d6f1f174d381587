/** Where a model puts JSON in its text. */

export interface JsonCandidate {
  /** It need not be valid. */
  text: string;
  /** It is set apart, in a fence or on lines of its own, and is not part of a sentence. */
  apart: boolean;
}

/** Its groups are the mark, the language and the content. A fence that is never closed runs to the end. */
const FENCED = /^[ \t]*(`{3,5}|~~~)([^`\n]*)\n([^]*?)(?:\1[ \t]*$|(?![^]))/gm;

/** In order, all that may be meant as JSON. */
export function jsonCandidates(text: string): JsonCandidate[] {
  if (isJson(text.trim())) return [{ text: text.trim(), apart: true }];
  const groups: JsonCandidate[][] = [];
  let from = 0;
  for (const { 0: fence, 2: language = "", 3: content = "", index } of text.matchAll(FENCED)) {
    groups.push(inProse(text.slice(from, index)), inFence(language.trim().toLowerCase(), content.trim()));
    from = index + fence.length;
  }
  return [...groups, inProse(text.slice(from))].flat();
}

function inFence(language: string, content: string): JsonCandidate[] {
  if (language.startsWith("json") || (language === "" && isJson(content))) return [{ text: content, apart: true }];
  return inProse(content).map(({ text }) => ({ text, apart: false }));
}

/** Leaves out the brackets of ordinary writing, such as a link's text or a `{placeholder}`. */
function inProse(prose: string): JsonCandidate[] {
  const lineStart = /(?<=^[ \t]*)/my;
  const lineEnd = /[ \t]*$/my;
  return outermostBrackets(prose).flatMap(([start, end]) => {
    const text = prose.slice(start, end);
    lineStart.lastIndex = start;
    lineEnd.lastIndex = end;
    return /["':]/.test(text) || isJson(text) ? [{ text, apart: lineStart.test(prose) && lineEnd.test(prose) }] : [];
  });
}

/** The last may be unclosed: a piece of JSON that was cut short must not pass for the whole. */
function outermostBrackets(text: string): [start: number, end: number][] {
  const spans: [number, number][] = [];
  let start = 0;
  let depth = 0;
  let quoted = false;
  for (let index = 0; index < text.length; index++) {
    const character = text[index];
    if (quoted) {
      if (character === "\\") index++;
      else quoted = character !== '"';
    } else if (character === "{" || character === "[") {
      if (depth++ === 0) start = index;
    } else if (depth > 0 && character === '"') quoted = true;
    else if (depth > 0 && (character === "}" || character === "]") && --depth === 0) spans.push([start, index + 1]);
  }
  return depth > 0 ? [...spans, [start, text.length]] : spans;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
