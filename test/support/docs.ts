import { readFileSync } from "node:fs";
import { join } from "node:path";

/** The code blocks in one language of a page under `docs`. There must be some. */
export function codeBlocks(page: string, language: string): string[] {
  const text = readFileSync(join(import.meta.dir, "../../docs", page), "utf8");
  const blocks = Array.from(text.matchAll(/^```(\w+)\n(.*?)^```$/gms)).filter((block) => block[1] === language);
  if (blocks.length === 0) throw new Error(`${page} has no ${language} block`);
  return blocks.map((block) => block[2]!);
}
