/** Measures the compiled binary beside its baselines: see `USAGE`. */
import { cpus, loadavg, type } from "node:os";
import { join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";
import { binary } from "../support/binary.ts";
import { costs } from "./measures/costs.ts";
import { deltas } from "./measures/deltas.ts";
import { firstMessage } from "./measures/first-message.ts";
import { history } from "./measures/history.ts";
import { hosts } from "./measures/hosts.ts";
import { journal } from "./measures/journal.ts";
import { latency } from "./measures/latency.ts";
import { memory } from "./measures/memory.ts";
import { ndjson } from "./measures/ndjson.ts";
import { oneShots } from "./measures/one-shots.ts";
import { rounds } from "./measures/rounds.ts";
import { snapshots } from "./measures/snapshots.ts";
import { rest, spare } from "./measures/spare.ts";
import { tasks } from "./measures/tasks.ts";
import { version } from "./measures/version.ts";
import { holds, lineOf, type Measure, type Row, tableOf } from "./report.ts";
import { QUICK } from "./sampling.ts";

/** The first ones mostly wait for the stand-in, so those in `COUNTS` do not disturb them. */
const MEASURES: Record<string, Measure> = {
  "one-shots": oneShots,
  tasks,
  "first-message": firstMessage,
  spare,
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
  version,
  ndjson,
};
/** These count bytes and processes, and take minutes of doing nothing. They all start at once. */
const COUNTS = ["costs", "rest"];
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
const started = new Map(COUNTS.filter((name) => names.includes(name)).map((name) => [name, take(name)]));
let faults = 0;
for (const name of names) {
  console.log(`\n${name}`);
  const rows = await (started.get(name) ?? take(name));
  if (rows instanceof Error) {
    console.error(rows);
    faults++;
    continue;
  }
  console.log(rows.map(lineOf).join("\n"));
  if (!QUICK) faults += rows.filter((row) => !holds(row)).length;
  if (writes) await writeSection(name, tableOf(rows));
}
if (writes) {
  await writeSection("machine", `The figures were taken on ${machine}.`);
  await Bun.$`${process.execPath} fmt ${PAGE}`.cwd(ROOT).quiet();
}
const verdict = QUICK ? "The measures work. So few samples prove nothing about time." : "Every target holds.";
console.log(`\n${faults > 0 ? `Missed or failed: ${faults}.` : verdict} It took ${Math.round(process.uptime())} s.`);
process.exitCode = faults > 0 ? 1 : 0;

/** A measure that fails does not cost the run its other figures. */
function take(name: string): Promise<Row[] | Error> {
  return Array.fromAsync(MEASURES[name]!()).catch((error: Error) => error);
}

async function writeSection(name: string, text: string): Promise<void> {
  const section = new RegExp(`(?<=<!-- bench ${name} -->).*?(?=<!-- end -->)`, "s");
  const page = await Bun.file(PAGE).text();
  await Bun.write(
    PAGE,
    page.replace(section, () => `\n\n${text}\n\n`),
  );
}
