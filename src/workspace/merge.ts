/** Three-way merges of a path's states. Git's own would refuse changes to neighbouring lines, such as an added last one. */
import { type FileState, isFile, isFolder, isSame } from "./file-state.ts";
import type { SnapshotStore } from "./store.ts";

/** The lines of the base from `start` up to `end` become `lines`. */
interface Hunk {
  start: number;
  end: number;
  lines: string[];
}

/** Makes the change that leads from `base` to `wanted` in `current`. Gives `undefined` on a conflict. */
export async function merge(
  store: SnapshotStore,
  { base, wanted, current }: Record<"base" | "wanted" | "current", FileState>,
): Promise<FileState | undefined> {
  if (isSame(current, base) || isSame(current, wanted)) return wanted;
  // A file and a folder cannot trade places in one move, so an interruption can leave neither.
  if (!current) return base && isFolder(base) !== isFolder(wanted) ? wanted : undefined;
  // Undo makes the folders that a restored file needs. A folder is only ever replaced once it is empty.
  if (!base && isFolder(current) && !isFolder(wanted)) return wanted;
  if (!base || !wanted) return current.id === (base ?? wanted)?.id ? wanted && current : undefined;

  const mode = current.mode === base.mode ? wanted.mode : current.mode;
  if ([base, wanted].some((state) => isFile(state) !== isFile(current))) return undefined;
  if (current.id === base.id) return { ...wanted, mode };
  if (wanted.id === base.id || wanted.id === current.id) return { ...current, mode };
  const texts = [base, wanted, current].flatMap(({ id }) => store.read(id) ?? []);
  if (!isFile(current) || texts.length < 3 || texts.some((bytes) => bytes.includes(0))) return undefined;
  const bytes = await mergeTexts(store, texts as [Buffer, Buffer, Buffer]);
  return bytes && { id: store.put(bytes), mode, size: bytes.length };
}

/** Latin-1 gives each byte a character, so any encoding comes through as it was. */
async function mergeTexts(
  store: SnapshotStore,
  [base, ...sides]: [Buffer, Buffer, Buffer],
): Promise<Buffer | undefined> {
  const hunks = (await Promise.all(sides.map((side) => findHunks(store, base, side)))).flat();
  const original = base.toString("latin1").split("\n");
  const pieces: string[][] = [];
  let last: Hunk | undefined;
  for (const hunk of hunks.sort((a, b) => a.start - b.start || a.end - b.end)) {
    const isSamePlace = hunk.start === last?.start && hunk.end === last.end;
    if (isSamePlace && JSON.stringify(hunk.lines) === JSON.stringify(last!.lines)) continue;
    if (isSamePlace || hunk.start < (last?.end ?? 0)) return undefined;
    pieces.push(original.slice(last?.end ?? 0, hunk.start), hunk.lines);
    last = hunk;
  }
  return Buffer.from([...pieces, original.slice(last?.end ?? 0)].flat().join("\n"), "latin1");
}

async function findHunks(store: SnapshotStore, base: Buffer, side: Buffer): Promise<Hunk[]> {
  // With a line end added, a last line that had none is a line like any other.
  const blobs = [base, side].map((bytes) => store.put(Buffer.concat([bytes, Buffer.from("\n")])));
  const patch = await store.git(["diff", "--unified=0", "--text", ...blobs]);
  const lines = side.toString("latin1").split("\n");
  const headings = patch.toString("latin1").matchAll(/\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/g);
  return Array.from(headings, ([, oldLine, oldCount, newLine, newCount]) => {
    const [start, end] = toRange(oldLine!, oldCount);
    return { start, end, lines: lines.slice(...toRange(newLine!, newCount)) };
  });
}

/** A hunk's heading counts from 1, but for an empty range it names the line before. */
function toRange(line: string, count = "1"): [start: number, end: number] {
  const start = count === "0" ? Number(line) : Number(line) - 1;
  return [start, start + Number(count)];
}
