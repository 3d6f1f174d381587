import { existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";

const RUNTIMES = ["bun", "bunx", "node", "nodejs", "npm", "npx"];

/**
 * Makes `folder` the whole PATH of a machine that has the system's programs, but no Bun, Node or npm. `programs` adds
 * to those by name and path, or takes one away with `undefined`.
 */
export function searchPath(folder: string, programs: Record<string, string | undefined> = {}): string {
  const system = ["/bin", "/usr/bin"]
    .filter((each) => existsSync(each))
    .flatMap((each) => readdirSync(each).map((name): [string, string] => [name, join(each, name)]))
    .filter(([name]) => !RUNTIMES.includes(name));
  mkdirSync(folder, { recursive: true });
  for (const [name, path] of new Map([...system, ...Object.entries(programs)])) {
    if (path) symlinkSync(path, join(folder, name));
  }
  return folder;
}
