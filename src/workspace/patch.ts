/** Steps as a patch that `git apply` takes. */
import { rm } from "node:fs/promises";
import { parse, resolve, sep } from "node:path";
import { isWithin } from "../core/folders.ts";
import { listKeys } from "../cursor/credentials.ts";
import { redact } from "../wire/secrets.ts";
import {
  type FileState,
  isFolder,
  isInGitFolder,
  isLink,
  isSame,
  type Transition,
  workspacePath,
} from "./file-state.ts";
import { merge } from "./merge.ts";
import { findRepositoryTop } from "./repository.ts";
import type { FileStep } from "./steps.ts";
import type { SnapshotStore } from "./store.ts";

export interface Patch {
  /** In the files' own encodings, and without the user's keys. */
  bytes: Buffer;
  /** A sentence for whatever the patch leaves unsaid. */
  remarks: string[];
}

export interface ChangedFile {
  path: string;
  added?: number;
  removed?: number;
}

interface PatchOptions {
  /** Gives binary files whole, where a person is only told that they differ. */
  binary?: boolean;
  /** One change for each file, and only of the project's own, in place of a section for each source. */
  net?: boolean;
}

/** Paths start at the top of the repository, as `git apply` expects wherever it is run. */
export async function formatPatch(
  store: SnapshotStore,
  workspace: string,
  steps: readonly FileStep[],
  { binary, net }: PatchOptions,
): Promise<Patch> {
  const top = findRepositoryTop(workspace) ?? workspace;
  const remarks = new Set<string>();
  const canShow = (change: Transition): boolean => {
    const { path } = change;
    const isKnown = isKept(store, change);
    const isProjects = !isInGitFolder(path) && (!net || isWithin(top, resolve(workspace, path)));
    if (!isKnown) remarks.add(`${path} changed too, and what it held is not known.`);
    else if (!isProjects) remarks.add(`${path} changed too, which is no file of the project.`);
    return isKnown && isProjects;
  };
  const named = (change: Transition): Transition => {
    const path = workspacePath(top, resolve(workspace, change.path));
    return { ...change, path: path.slice(parse(path).root.length).replaceAll(sep, "/") };
  };

  const sections = net ? [steps] : splitBySource(steps);
  const pieces: Buffer[] = [];
  for (const section of sections) {
    const changes = (await netChanges(store, section)).filter(canShow).map(named);
    if (changes.length === 0) continue;
    const { during } = section[0]!;
    const isMarked = !net && steps.some((step) => step.during);
    if (isMarked) pieces.push(Buffer.from(during ? `# Changed ${during}\n` : "# Edited by Cursor\n"));
    pieces.push(await diffTrees(store, changes, binary ? "--binary" : "--patch"));
  }
  // Latin-1 gives each byte a character, so any encoding comes through as it was.
  const text = redact(Buffer.concat(pieces).toString("latin1"), listKeys(store.env, {}));
  return { bytes: Buffer.from(text, "latin1"), remarks: [...remarks] };
}

/** Adds how many lines each change adds and removes, unless the file is binary or its bytes are not known. */
export async function countLines(store: SnapshotStore, changes: Transition[]): Promise<ChangedFile[]> {
  const numbered = changes.map((change, place) => ({ ...change, path: String(place) }));
  const kept = numbered.filter((change) => isKept(store, change));
  const counts = await diffTrees(store, kept, "--numstat");
  const files: ChangedFile[] = changes.map(({ path }) => ({ path }));
  for (const [, added, removed, place] of counts.toString().matchAll(/^(\d+)\t(\d+)\t(\d+)$/gm)) {
    Object.assign(files[Number(place)]!, { added: Number(added), removed: Number(removed) });
  }
  return files;
}

/** One change for each file, from its first state. What the user did between its steps is left out, if it can be. */
export async function netChanges(store: SnapshotStore, steps: readonly Transition[]): Promise<Transition[]> {
  const changes: Transition[] = [];
  const asFile = (state: FileState): FileState => (isFolder(state) ? null : state);
  for (const [path, own] of Map.groupBy(steps, (step) => step.path)) {
    const before = asFile(own[0]!.before);
    let after = before;
    for (const step of own) {
      const merged = await merge(store, { base: asFile(step.before), wanted: asFile(step.after), current: after });
      after = merged === undefined ? asFile(step.after) : merged;
    }
    if (!isSame(before, after)) changes.push({ path, before, after });
  }
  return changes;
}

function splitBySource(steps: readonly FileStep[]): FileStep[][] {
  const sections: FileStep[][] = [];
  for (const step of steps) {
    const last = sections.at(-1);
    if (last && last[0]!.during === step.during) last.push(step);
    else sections.push([step]);
  }
  return sections;
}

function isKept(store: SnapshotStore, { before, after }: Transition): boolean {
  return [before, after].every((state) => !state || store.has(state.id));
}

async function diffTrees(store: SnapshotStore, changes: Transition[], format: string): Promise<Buffer> {
  const trees = await Promise.all([writeTree(store, changes, "before"), writeTree(store, changes, "after")]);
  return store.git(["-c", "core.quotePath=false", "diff-tree", "-r", format, ...trees]);
}

async function writeTree(store: SnapshotStore, changes: Transition[], side: "before" | "after"): Promise<string> {
  const index = store.path(`index-${crypto.randomUUID()}`);
  const entries = changes.flatMap(({ path, [side]: state }) =>
    state ? `${gitMode(state)} ${state.id}\t${path}\0` : [],
  );
  try {
    await store.git(["update-index", "-z", "--index-info"], { input: entries.join(""), index });
    return (await store.git(["write-tree"], { index })).toString().trim();
  } finally {
    await rm(index, { force: true });
  }
}

function gitMode(state: NonNullable<FileState>): string {
  if (isLink(state)) return "120000";
  return state.mode & 0o100 ? "100755" : "100644";
}
