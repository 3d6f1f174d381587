import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";

/**
 * The stand-in's CLI as one `index.js` for Bun, which starts much sooner than its sources. It is built once for each state of them.
 * Started with no test behind it, it answers with the built-in model.
 */
export function bundleStandIn(): string {
  const cache = join(import.meta.dir, "../../../dist/stand-in");
  const folder = join(cache, digestOfSources());
  if (!existsSync(folder)) {
    mkdirSync(cache, { recursive: true });
    const draft = mkdtempSync(join(cache, "draft-"));
    const flags = ["--target=bun", "--bytecode", "--format=cjs", "--entry-naming=index.js", `--outdir=${draft}`];
    execFileSync(process.execPath, ["build", "cli.ts", ...flags], { cwd: import.meta.dir });
    writeFileSync(join(draft, "package.json"), '{"type":"commonjs"}');
    try {
      renameSync(draft, folder);
    } catch {
      // Another test run has just built the same.
      rmSync(draft, { recursive: true });
    }
  }
  return join(folder, "index.js");
}

function digestOfSources(): string {
  const files = readdirSync(import.meta.dir, { recursive: true, encoding: "utf8" }).filter((it) => it.endsWith(".ts"));
  const hash = createHash("sha256");
  for (const file of files.sort()) hash.update(readFileSync(join(import.meta.dir, file)));
  return hash.digest("hex").slice(0, 12);
}
