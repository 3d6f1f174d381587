import { appendFileSync, writeFileSync } from "node:fs";
import { CursorxError, messageOf } from "../core/errors.ts";
import { VERSION } from "../core/version.ts";
import type { Child, Launch, Spawner } from "./child.ts";
import { parseObject } from "./json.ts";
import type { Row } from "./recording.ts";
import { redact } from "./secrets.ts";

/** Writes the traffic of every process to `path`. The writes are synchronous, so a crash loses none of it. */
export function recorded(spawn: Spawner, path: string): Spawner {
  let runs = 0;
  const save = (write: typeof appendFileSync, rows: Row[], secrets: readonly string[]): void => {
    const hide = (_: string, value: unknown): unknown => (typeof value === "string" ? redact(value, secrets) : value);
    try {
      write(path, rows.map((row) => `${JSON.stringify(row, hide)}\n`).join(""), { mode: 0o600 });
    } catch (cause) {
      throw new CursorxError("usage", `Cannot write the recording ${path}: ${messageOf(cause)}.`, { cause });
    }
  };

  return async (launch: Launch) => {
    if (runs === 0) save(writeFileSync, [{ note: `Recorded by cursorx ${VERSION}` }], []);
    const run = ++runs;
    const append = (rows: Row[]): void => save(appendFileSync, rows, launch.secrets);
    append([{ run, start: launch.kind }, ...(launch.input ? [{ run, sent: launch.input }] : [])]);
    return tapped(await spawn(launch), run, append);
  };
}

function tapped(child: Child, run: number, append: (rows: Row[]) => void): Child {
  let stopped = false;
  async function* lines(): AsyncGenerator<string[]> {
    for await (const batch of child.lines) {
      append(batch.map((line) => ({ run, received: parseObject(line) ?? line })));
      yield batch;
    }
    // With its output at an end, the process has nothing left to do but exit.
    if (!stopped) void child.exited.then((exit) => append([{ run, exit }])).catch(() => {});
  }
  return {
    lines: lines(),
    exited: child.exited,
    write(line) {
      append([{ run, sent: parseObject(line) ?? line }]);
      child.write(line);
    },
    stop() {
      stopped = true;
      return child.stop();
    },
  };
}
