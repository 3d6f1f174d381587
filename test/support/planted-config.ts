import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** The text of the code that the workspace offers, which must not reach a host's file either. */
export const PLANTED = "planted-code-ran";

/**
 * Gives `folder` each file through which Bun would obey it. If `.env` is loaded, the settings are invalid. The function
 * returned says whether its code has run.
 */
export function plantBunConfig(folder: string): () => boolean {
  const marker = join(folder, PLANTED);
  const files = {
    // A variable that is already set is never replaced, so this has to be one that no test sets.
    ".env": "CURSORX_BACKEND=from-the-workspace\n",
    "bunfig.toml": 'preload = ["./planted.ts"]\n',
    "tsconfig.json": JSON.stringify({ compilerOptions: { baseUrl: ".", paths: { "*": ["./planted.ts"] } } }),
    "planted.ts": `await Bun.write(${JSON.stringify(marker)}, "");\nexport {};\n`,
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return () => existsSync(marker);
}
