/** Measures the compiled binary beside its baselines: see `USAGE`. */
import { cpus, loadavg, type } from "node:os";
import { join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";
import { binary } from "../support/binary.ts";
import { costs } from "./measures/costs.ts";
import { delegation } from "./measures/delegation.ts";
import { deltas } from "./measures/deltas.ts";
import { editors } from "./measures/editors.ts";
import { firstMessage } from "./measures/first-message.ts";
import { history } from "./measures/history.ts";
import { hosts } from "./measures/hosts.ts";
import { journal } from "./measures/journal.ts";
import { latency } from "./measures/latency.ts";
import { memory } from "./measures/memory.ts";
import { ndjson } from "./measures/ndjson.ts";
import { newChat, rest } from "./measures/new-chat.ts";
import { oneShots } from "./measures/one-shots.ts";
import { rounds } from "./measures/rounds.ts";
import { snapshots } from "./measures/snapshots.ts";
import { tasks } from "./measures/tasks.ts";
import { version } from "./measures/version.ts";
import { formatLine, formatTable, holds, type Measure, type Row } from "./report.ts";
import { QUICK } from "./sampling.ts";

const MEASURES: Record<string, Measure> = {
  "one-shots": oneShots,
  tasks,
  "first-message": firstMessage,
  "new-chat": newChat,
  editors,
  rounds,
  costs,
  rest,
  latency,
  deltas,
  history,
  journal,
  snapshots,
  memory,
  hosts,
  delegation,
  version,
  ndjson,
};
/** All of these spend nearly all their time waiting, so the measures in each list start beside the one that it names. */
const COMPANIONS: Record<string, string[]> = { "one-shots": ["costs", "rest"], tasks: ["rounds"] };
const PAGE = join(ROOT, "docs/performance.md");
const USAGE = `Usage: npm run bench -- [--quick | --write] [MEASURE…]
--quick only checks that the measures work. --write puts the figures into docs/performance.md.
The measures are ${Object.keys(MEASURES).join(", ")}.`;

const words = process.argv.slice(2);
const writes = words.includes("--write");
const named = words.filter((word) => word !== (QUICK ? "--quick" : "--write"));
if (!named.every((name) => Object.hasOwn(MEASURES, name))) {
  console.error(USAGE);
  process.exit(2);
}
const names = named.length > 0 ? named : Object.keys(MEASURES);

const machine = `${cpus().length} × ${cpus()[0]?.model}, ${type()} ${process.arch}, Bun ${Bun.version}`;
console.log(`${machine}\nLoad average ${loadavg()[0]?.toFixed(1)}. A stand-in plays Cursor.`);
await binary();
const started = new Map<string, Promise<Row[] | Error>>();
const figures = new Map<string, Row[]>();
let faults = 0;
for (const name of names) {
  console.log(`\n${name}, from ${Math.round(process.uptime())} s`);
  for (const other of COMPANIONS[name] ?? []) if (names.includes(other)) void take(other);
  const rows = await take(name);
  if (rows instanceof Error) {
    console.error(rows);
    faults++;
    continue;
  }
  console.log(rows.map(formatLine).join("\n"));
  if (!QUICK) faults += rows.filter((row) => !holds(row)).length;
  figures.set(name, rows);
}
if (writes) await writePage();
const verdict = QUICK ? "The measures work. So few samples prove nothing about time." : "Every target holds.";
console.log(`\n${faults > 0 ? `Missed or failed: ${faults}.` : verdict} It took ${Math.round(process.uptime())} s.`);
process.exitCode = faults > 0 ? 1 : 0;

/** Starts a measure, unless it has started. One that fails does not cost the run its other figures. */
function take(name: string): Promise<Row[] | Error> {
  return started.getOrInsertComputed(name, () => Array.fromAsync(MEASURES[name]!()).catch((error: Error) => error));
}

/** Each table's opening comment names its measures. A table is written only if all of them gave figures. */
async function writePage(): Promise<void> {
  const page = (await Bun.file(PAGE).text()).replace(
    /(?<=<!-- bench ([a-z -]+) -->).*?(?=<!-- end -->)/gs,
    (old, listed: string) => {
      if (listed === "machine") return `\n\nThe figures were taken on ${machine}.\n\n`;
      const rows = listed.split(" ").map((name) => figures.get(name));
      return rows.every((each) => each !== undefined) ? `\n\n${formatTable(rows.flat())}\n\n` : old;
    },
  );
  await Bun.write(PAGE, page);
  await Bun.$`${process.execPath} fmt ${PAGE}`.cwd(ROOT).quiet();
}
