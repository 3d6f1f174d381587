/** What an undo, a redo or an apply did, as data and in words. */

export interface UndoneFile {
  /** Relative to the workspace, unless it lies outside. A folder's ends in a slash. */
  path: string;
  /** What the disk shows afterwards. */
  outcome: "restored" | "removed" | "left";
  /** Why the file was left alone, or was only partly restored. */
  reason?: string;
  /** Changes from outside the turn were in the file, and are still there. */
  merged?: true;
  /** What was left changed while a command ran, so the option `commands` would take it back. */
  byCommand?: true;
}

export interface UndoReport {
  /** False if anything was left. */
  complete: boolean;
  files: UndoneFile[];
  /** Sentences on all else, such as that there was nothing to do. */
  remarks: string[];
}

/** Paths start at the top of the project. With any conflict, nothing was applied. */
export interface ApplyReport {
  applied: string[];
  /** Those of `applied` that the project no longer has. */
  removed?: string[];
  conflicts: { path: string; reason: string }[];
  /** The worktree's branches, tags and stash with commits that are not checked out there, and so are never applied. */
  setAside?: string[];
}

export function describeApply({ applied, removed, conflicts, setAside = [] }: ApplyReport): string[] {
  const refusals = conflicts.map(({ path, reason }) => `Cannot apply ${path}: ${reason}.`);
  if (refusals.length > 0) return [...refusals, "Nothing was changed."];
  const gone = new Set(removed);
  const changes = applied.map((path) => `${gone.has(path) ? "Removed" : "Applied"} ${path}.`);
  return [
    ...(changes.length > 0 ? changes : ["There is nothing new to apply."]),
    ...setAside.map((name) => `The worktree has more work in git, under "${name}". Check it out there to apply it.`),
  ];
}

/** Gives the report as sentences, one to a line. The caller makes them safe to show. */
export function describeUndo({ files, remarks }: UndoReport): string[] {
  const hint = files.some(({ byCommand }) => byCommand) ? ["Undo with --commands to take those changes back too."] : [];
  return [...files.map(describeFile), ...hint, ...remarks];
}

function describeFile({ path, outcome, reason, merged }: UndoneFile): string {
  if (outcome === "left") return `Left ${path} alone: ${reason}.`;
  const verb = outcome === "removed" ? "Removed" : "Restored";
  if (reason) return `${verb} ${path}, but only from Cursor's edits: ${reason}.`;
  return merged ? `${verb} ${path}, keeping the other changes to it.` : `${verb} ${path}.`;
}
