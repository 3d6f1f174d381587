import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import type { Call, Outcome } from "./calls.ts";
import { confined, coversPath, deniesReading, globMatches, hidesFrom } from "./permissions.ts";
import type { Run } from "./run.ts";
import { within } from "./workspace.ts";

type Search = Extract<Call, { tool: "grep" | "glob" }>;

/** Inside the workspace only a rule for the search itself holds it back, and no Read rule. Outside those do too, and the read boundary leaves nothing at all. */
export function search(run: Run, cwd: string, call: Search, unfenced: boolean): Omit<Outcome, "status"> {
  const fenced = !unfenced && !within(cwd, call.path);
  const denied = deniesReading(run, cwd);
  const barred = hidesFrom(run, cwd, call.tool);
  const hidden = (path: string) =>
    (!unfenced && barred(path)) || (fenced && (denied(path) || confined(run, cwd, path)));
  const isFile = statSync(call.path).isFile();
  const paths = (isFile ? [call.path] : filesUnder(call.path)).filter((path) => !hidden(path));
  const named = (path: string) => (isFile ? path : relative(call.path, path));
  if (call.tool === "glob") {
    const pattern = call.pattern.includes("/") ? call.pattern : `**/${call.pattern}`;
    const files = paths.map(named).filter((file) => globMatches(pattern, file));
    return { text: files.join("\n"), files };
  }
  const pattern = new RegExp(call.pattern);
  const matches = paths.flatMap((path) =>
    readFileSync(path, "utf8")
      .split("\n")
      .flatMap((content, index) =>
        pattern.test(content) ? { file: named(path), lineNumber: index + 1, content } : [],
      ),
  );
  return { text: matches.map((hit) => `${hit.file}:${hit.lineNumber}:${hit.content}`).join("\n"), matches };
}

/** Leaves out `.git`, and what the folder's `.cursorignore` names. */
function filesUnder(folder: string): string[] {
  const list = join(folder, ".cursorignore");
  const lines = existsSync(list) ? readFileSync(list, "utf8").split("\n").filter(Boolean) : [];
  const ignored = [".git", ...lines].flatMap((line) => ["", "/**"].map((end) => `**/${line.replace(/\/$/, "")}${end}`));
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .flatMap((entry) => (entry.isFile() ? join(entry.parentPath, entry.name) : []))
    .filter((path) => !ignored.some((glob) => coversPath(glob, folder, path)))
    .sort();
}
