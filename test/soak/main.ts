/** `npm run soak -- --seed 7 --turns 5000`: see `USAGE`. */
import { parseArgs } from "node:util";
import * as v from "valibot";
import { HAS_PROCESS_TABLE } from "../support/process-table.ts";
import { ProxyFront, ShimFront } from "./front.ts";
import { planTurns } from "./plan.ts";
import { Site } from "./site.ts";
import { Soak } from "./soak.ts";
import { planTasks, TaskSoak } from "./tasks.ts";
import { planCommands, WarmSoak } from "./warm.ts";

const USAGE = `Usage: npm run soak -- [--seed N] [--turns N] [--minutes N] [--backend acp|print] [--front proxy|shim|warm|tasks]
Plays --turns turns (default 2000) through each front end, and begins none after --minutes (default 15). Needs Linux.`;
const FRONTS = { proxy: ProxyFront, shim: ShimFront };
const patience = (): number => 90_000;

const whole = (least: number, fallback: number) =>
  v.optional(v.pipe(v.string(), v.digits(), v.transform(Number), v.minValue(least)), String(fallback));
const Options = v.object({
  seed: whole(0, 1),
  turns: whole(1, 2000),
  minutes: whole(1, 15),
  backend: v.optional(v.picklist(["acp", "print"]), "acp"),
  front: v.optional(v.picklist(["proxy", "shim", "warm", "tasks"])),
});

function readOptions(): v.InferOutput<typeof Options> {
  try {
    if (!HAS_PROCESS_TABLE) throw new Error("This system has no /proc.");
    const options = Object.fromEntries(Object.keys(Options.entries).map((name) => [name, { type: "string" as const }]));
    return v.parse(Options, parseArgs({ options }).values);
  } catch (error) {
    console.error(`${String(error)}\n${USAGE}`);
    process.exit(2);
  }
}

const { seed, turns, minutes, backend, front } = readOptions();
const stop = AbortSignal.timeout(minutes * 60_000);

async function play(name: NonNullable<typeof front>): Promise<object> {
  if (name === "warm") {
    await using warm = new WarmSoak(backend, patience, stop);
    return await warm.run(await planCommands(seed, turns));
  }
  if (name === "tasks") {
    await using tasks = new TaskSoak(backend, patience, stop);
    // Each task starts a Cursor and several commands, so it takes as long as four other turns.
    return await tasks.run(await planTasks(seed, Math.ceil(turns / 4)));
  }
  await using site = new Site(new FRONTS[name](), backend, patience);
  return await new Soak(site, stop).run(await planTurns(seed, turns));
}

async function soak(name: NonNullable<typeof front>): Promise<void> {
  const title = `${name}, ${backend}, seed ${seed}`;
  const began = performance.now();
  try {
    const report = await play(name);
    console.log(`${title}: passed in ${Math.round((performance.now() - began) / 1000)} s`, report);
  } catch (error) {
    console.error(`${title}: FAILED`, error);
    process.exitCode = 1;
  }
}

await Promise.all((front ? [front] : (["proxy", "shim", "warm", "tasks"] as const)).map(soak));
