/** Measures the compiled binary beside its baselines. Arguments name the measures to run; without any, all run. */
import { cpus, loadavg, type } from "node:os";
import { deltas } from "./measures/deltas.ts";
import { history } from "./measures/history.ts";
import { hosts } from "./measures/hosts.ts";
import { latency } from "./measures/latency.ts";
import { memory } from "./measures/memory.ts";
import { ndjson } from "./measures/ndjson.ts";
import { rounds } from "./measures/rounds.ts";
import { spare } from "./measures/spare.ts";
import { version } from "./measures/version.ts";
import { holds, lineOf, type Measure } from "./report.ts";

const MEASURES: Record<string, Measure> = { version, ndjson, deltas, latency, rounds, spare, history, memory, hosts };

const named = process.argv.slice(2);
const unknown = named.find((name) => !Object.hasOwn(MEASURES, name));
if (unknown !== undefined) {
  console.error(`There is no measure ${JSON.stringify(unknown)}. Choose from: ${Object.keys(MEASURES).join(", ")}.`);
  process.exit(2);
}

console.log(`${cpus().length} × ${cpus()[0]?.model}, ${type()} ${process.arch}, Bun ${Bun.version}`);
console.log(`Load average ${loadavg()[0]?.toFixed(1)}. A stand-in plays Cursor.`);
let missed = 0;
for (const name of named.length > 0 ? named : Object.keys(MEASURES)) {
  console.log(`\n${name}`);
  for await (const row of MEASURES[name]!()) {
    console.log(lineOf(row));
    if (!holds(row)) missed++;
  }
}
console.log(missed > 0 ? `\nTargets missed: ${missed}.` : "\nEvery target holds.");
process.exitCode = missed > 0 ? 1 : 0;
