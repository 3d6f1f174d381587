/** Parses a configuration file as people write one: JSON with comments and trailing commas, or nothing at all. */
export function parseConfig(text: string | undefined): unknown {
  const source = text?.trim() || "{}";
  const value: unknown = Bun.JSONC.parse(source);
  try {
    // The JSONC parser stops after one value, so a brace too many would silently drop all that follows it.
    Bun.JSON5.parse(source);
  } catch {
    throw new Error("it goes on after its closing brace");
  }
  return value;
}
