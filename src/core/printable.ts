/** An escape sequence that is never ended would take all later text with it, so none may leave one of these spans. */
const SPAN = /[^\n\x90\x98\x9d-\x9f]+/g;

/** Text that cannot steer a terminal: no escape sequences, and no control characters but tab and newline. */
export function printable(text: string): string {
  return text.replace(SPAN, (span) => Bun.stripANSI(span)).replace(/[^\P{Cc}\t\n]/gu, "");
}
