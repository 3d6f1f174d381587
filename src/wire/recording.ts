/** The file that `--record` writes and `--replay` reads: one JSON object to a line. */
import { readFileSync, statSync } from "node:fs";
import * as v from "valibot";
import { CursorxError } from "../core/errors.ts";
import { describeFileError, errorCodeOf, strictText } from "../core/files.ts";
import { isObject, type JsonObject, parseObject } from "./json.ts";

/** A line of traffic: the object that it held, or else its text. */
const Line = v.union([v.string(), v.custom<JsonObject>(isObject)]);

const Row = v.union([
  /** With `repeat`, a replay that has used up its answers gives the last one again. */
  v.object({ note: v.string(), repeat: v.optional(v.boolean()) }),
  /** `run` tells apart the processes, whose rows may be interleaved. */
  v.object({ run: v.number(), start: v.string() }),
  v.object({ run: v.number(), sent: Line }),
  v.object({ run: v.number(), received: Line }),
  /** Only when the process ended by itself. */
  v.object({ run: v.number(), exit: v.object({ code: v.number(), stderr: v.string() }) }),
]);

export type Row = v.InferOutput<typeof Row>;
export type RecordedStep = Exclude<Row, { note: string } | { start: string }>;

/** How the note begins that cursorx puts at the top. */
export const OUR_NOTE = "Recorded by cursorx";

const MAX_RECORDING_MB = 512;

export interface RecordedRun {
  kind: string;
  steps: RecordedStep[];
}

export interface Recording {
  runs: RecordedRun[];
  repeat: boolean;
  /** Whether cursorx made it, and so had its fence up. */
  ours: boolean;
}

export function readRecording(path: string): Recording {
  const runs = new Map<number, RecordedRun>();
  const notes: Extract<Row, { note: string }>[] = [];
  for (const [index, line] of readRecordingText(path).split("\n").entries()) {
    if (!line.trim()) continue;
    const row = parseObject(line);
    if (!v.is(Row, row)) {
      throw new CursorxError("usage", `Line ${index + 1} of ${path} is not part of a recording.`, {
        hint: "Make one with --record.",
      });
    }
    if ("note" in row) notes.push(row);
    else if ("start" in row) runs.set(row.run, { kind: row.start, steps: [] });
    else runs.get(row.run)?.steps.push(row);
  }
  const ours = notes.some(({ note }) => note.startsWith(OUR_NOTE));
  return { runs: [...runs.values()], repeat: notes.some(({ repeat }) => repeat), ours };
}

function readRecordingText(path: string): string {
  try {
    const stats = statSync(path);
    if (stats.isFile() && stats.size <= MAX_RECORDING_MB * 2 ** 20) return strictText(readFileSync(path));
    throw new Error(`it is not a regular file of at most ${MAX_RECORDING_MB} MB`);
  } catch (cause) {
    if (errorCodeOf(cause) === "ENOENT") throw new CursorxError("usage", `There is no recording at ${path}.`);
    throw new CursorxError("usage", `Cannot read the recording ${path}: ${describeFileError(cause)}.`, { cause });
  }
}
