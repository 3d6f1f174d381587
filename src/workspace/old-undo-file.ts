/** Reads the `.undo` file that 0.2.0 kept beside a session: JSON lines, of which a later one adds to an earlier one. */
import { constants, existsSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import * as v from "valibot";
import { hexDigest } from "../core/digest.ts";
import { isWithin, listAncestry } from "../core/folders.ts";
import { type FileState, folderState, UNKNOWN, workspacePath } from "./file-state.ts";
import type { Ledger } from "./ledger.ts";
import { readJsonLines, type RecordingPlace } from "./recorder.ts";
import type { FileStep } from "./steps.ts";

/** Bytes are in Base64. `null` stands for no file, and an unset state is not known. */
const OldEdit = v.object({
  path: v.string(),
  before: v.nullish(v.object({ data: v.string(), mode: v.optional(v.number()), link: v.optional(v.string()) })),
  after: v.nullish(v.object({ digest: v.string(), mode: v.number(), data: v.optional(v.string()) })),
  /** The topmost folder that was made for it. */
  madeFolder: v.optional(v.string()),
  /** Someone else changed it between two of Cursor's edits. */
  shared: v.optional(v.boolean()),
  undone: v.optional(v.boolean()),
});
type OldEdit = v.InferOutput<typeof OldEdit>;

/** Adds the file's turns: the conversation's last, and one marked `earlier`. */
export async function importUndoFile(file: string, ledger: Ledger, place: RecordingPlace, last: number): Promise<void> {
  const lines = await readJsonLines<{ earlier?: boolean; effect?: unknown } | null>(file);
  for (const number of [last - 1, last]) {
    const own = lines.filter((line) => Boolean(line?.earlier) === number < last);
    const byPath = Map.groupBy(
      own.filter((line) => v.is(OldEdit, line)),
      ({ path }) => path,
    );
    const edits = Array.from(byPath.values(), (parts) => Object.assign({}, ...parts) as OldEdit);
    const found = edits.flatMap((edit) => toSteps(edit, place).map((step) => ({ step, undone: edit.undone })));
    const commands = own.flatMap((line) => (typeof line?.effect === "string" ? line.effect : []));
    if (found.length + commands.length === 0) continue;

    ledger.add({ number, steps: found.map(({ step }) => step), commands: [...new Set(commands)] });
    const moves = found.flatMap(({ step: { path, before, after }, undone }, index) =>
      undone ? { path, before: after, after: before, steps: [index] } : [],
    );
    if (moves.length > 0) ledger.undos.push({ turn: number, at: last, moves });
  }
}

function toSteps({ path, before, after, madeFolder, shared }: OldEdit, place: RecordingPlace): FileStep[] {
  const { store, workspace } = place;
  const keep = (bytes: Buffer, mode: number): FileState => ({ id: store.put(bytes), mode, size: bytes.length });
  const readBefore = (): FileState => {
    if (!before) return before === null ? null : UNKNOWN;
    if (before.link !== undefined) return keep(Buffer.from(before.link), constants.S_IFLNK | 0o777);
    return keep(Buffer.from(before.data, "base64"), constants.S_IFREG | (before.mode ?? 0o600));
  };
  const readAfter = (): FileState => {
    if (!after) return after === null ? null : UNKNOWN;
    // After a kill in the middle of the turn, only the disk has the new bytes.
    const onDisk = after.data === undefined && existsSync(path);
    const bytes = onDisk ? readFileSync(path) : Buffer.from(after.data ?? "", "base64");
    return hexDigest(bytes) === after.digest ? keep(bytes, constants.S_IFREG | after.mode) : UNKNOWN;
  };
  if (before === null && after === null) return [];

  const folders = listAncestry(dirname(path)).filter((folder) => madeFolder && isWithin(madeFolder, folder));
  const made = folderState(constants.S_IFDIR | 0o755);
  const during = shared ? "between two of Cursor's edits, by someone else" : undefined;
  return [
    ...folders.map((folder) => ({ path: workspacePath(workspace, folder), before: null, after: made })),
    { path: workspacePath(workspace, path), before: readBefore(), after: readAfter(), during },
  ];
}
