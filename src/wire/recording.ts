/** The file that `--record` writes and `--replay` reads: one JSON object to a line. */
import * as v from "valibot";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readText } from "../core/files.ts";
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
export type Step = Exclude<Row, { note: string } | { start: string }>;

export interface Recording {
  runs: { kind: string; steps: Step[] }[];
  repeat: boolean;
}

export async function readRecording(path: string): Promise<Recording> {
  const text = await readText(path).catch((cause: unknown) => {
    throw new CursorxError("usage", `Cannot read the recording ${path}: ${messageOf(cause)}.`, { cause });
  });
  if (text === undefined) throw new CursorxError("usage", `There is no recording at ${path}.`);

  const runs = new Map<number, Recording["runs"][number]>();
  let repeat = false;
  for (const [index, line] of text.split("\n").entries()) {
    if (!line.trim()) continue;
    const row = parseObject(line);
    if (!v.is(Row, row)) {
      throw new CursorxError("usage", `Line ${index + 1} of ${path} is not part of a recording.`, {
        hint: "Make one with --record.",
      });
    }
    if ("note" in row) repeat ||= row.repeat === true;
    else if ("start" in row) runs.set(row.run, { kind: row.start, steps: [] });
    else runs.get(row.run)?.steps.push(row);
  }
  return { runs: [...runs.values()], repeat };
}
