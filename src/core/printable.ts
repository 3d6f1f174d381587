/** Text that cannot steer a terminal: no escape sequences, and no control characters but tab and newline. */
export function printable(text: string): string {
  return Bun.stripANSI(text).replace(/[^\P{Cc}\t\n]/gu, "");
}
