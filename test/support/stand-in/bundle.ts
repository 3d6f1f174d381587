/** Builds of the stand-in's CLI. Started with no test behind it, each answers with the built-in model. */
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";

const CACHE = join(import.meta.dir, "../../../dist/stand-in");

/** The stand-in as an executable. It starts in half the time of a script, since Bun's own modules come compiled. */
export function compileStandIn(): string {
  // Without these, Bun would obey the workspace's files.
  const deaf = ["--no-compile-autoload-dotenv", "--no-compile-autoload-bunfig"];
  return build("cursor-agent", ["--compile", "--bytecode", "--format=esm", "--compile-jit-policy=16", ...deaf]);
}

/** The stand-in as one `index.js`, for a Bun of any platform. */
export function bundleStandIn(): string {
  return build("index.js", ["--target=bun", "--format=cjs"]);
}

/** Builds once for each state of the sources, and removes the builds of other states, which are large. */
function build(name: string, flags: string[]): string {
  const state = digestSources();
  const path = join(CACHE, state, name);
  if (fs.existsSync(path)) return path;

  fs.mkdirSync(join(CACHE, state), { recursive: true });
  for (const other of fs.readdirSync(CACHE)) {
    if (other !== state) fs.rmSync(join(CACHE, other), { recursive: true, force: true });
  }
  // Other workers may be building the same, and none may start a file that is half written.
  const draft = `${path}-${process.pid}`;
  execFileSync(process.execPath, ["build", "cli.ts", ...flags, `--outfile=${draft}`], { cwd: import.meta.dir });
  fs.renameSync(draft, path);
  return path;
}

function digestSources(): string {
  const names = fs.readdirSync(import.meta.dir, { recursive: true, encoding: "utf8" });
  const hash = createHash("sha256").update(Bun.version);
  for (const name of names.filter((it) => it.endsWith(".ts")).sort()) {
    hash.update(fs.readFileSync(join(import.meta.dir, name)));
  }
  return hash.digest("hex").slice(0, 12);
}
