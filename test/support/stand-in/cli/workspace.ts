/** What the CLI takes from the folder that it is started in, and from the user's home. */
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";
import { writeJson } from "./profile.ts";
import type { Run } from "./run.ts";

const RULES_CUT_AT = 100_000;

export const START_UP_CACHE = "statsig-cache.json";

export function within(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

/** The folder itself, outside a repository. */
export function gitRootOf(cwd: string): string {
  return ancestry(cwd).findLast((folder) => existsSync(join(folder, ".git"))) ?? cwd;
}

/** The rule files of the workspace and its ancestors, outermost first. */
export function readRules({ quirks }: Run, cwd: string): string {
  if (quirks.readsRules === "never") return "";
  const files = ancestry(cwd).flatMap((folder) => [
    ...["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", ".cursorrules"]
      .map((name) => join(folder, name))
      .filter(existsSync),
    ...entriesOf(join(folder, ".cursor", "rules")).filter((path) => path.endsWith(".mdc")),
  ]);
  return files.map((path) => readFileSync(path, "utf8").slice(0, RULES_CUT_AT)).join("\n");
}

/** Cursor's own commands, then the commands and skills of the user and of the project. */
export function slashCommands(cwd: string): { name: string; description: string }[] {
  const of = (folder: string, scope: string) =>
    [...entriesOf(join(folder, ".cursor", "commands")), ...entriesOf(join(folder, ".cursor", "skills"))].map(
      (path) => ({
        name: basename(path, ".md"),
        description: `Runs ${basename(path)} (${scope})`,
      }),
    );
  return [
    { name: "copy-request-id", description: "Copies the last request's id" },
    { name: "simplify", description: "Simplifies the code (global)" },
    ...of(homedir(), "user"),
    ...of(cwd, "project"),
  ];
}

/** A `/name` after white space, anywhere in the prompt, attaches the command of that name. */
export function attachedBy(prompt: string, cwd: string): string[] {
  const mentioned = new Set(prompt.match(/(?<=(?:^|\s)\/)[\w-]+/g));
  return mentioned.size > 0 ? slashCommands(cwd).flatMap(({ name }) => (mentioned.has(name) ? name : [])) : [];
}

/** What an agent run does unasked as it starts. */
export function doChores({ director, flags, profile }: Run, cwd: string): void {
  const cache = join(profile.configDir, START_UP_CACHE);
  if (!existsSync(cache)) {
    writeJson(cache, { fetchedBy: process.pid });
    director.noteChore("start-up cache");
  }
  if (process.env.DIRENV_DISABLE !== "1") {
    if (existsSync(join(cwd, ".envrc"))) spawnSync("direnv", ["export", "json"], { cwd });
    director.noteChore("direnv");
  }
  if (!flags["disable-indexing"] || !flags["disable-codebase-ref"]) director.noteChore("index");
}

function ancestry(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [...ancestry(dirname(folder)), folder];
}

function entriesOf(folder: string): string[] {
  return existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
}
