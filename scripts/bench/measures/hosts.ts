import assert from "node:assert/strict";
import { JsonChild } from "../../../test/support/json-child.ts";
import { type Major, OpenCode, openCode } from "../../../test/support/opencode-host.ts";
import { installInPi, piLaunch, type PiOptions, type PiVersion } from "../../../test/support/pi-host.ts";
import { type StandIn, standIn } from "../../../test/support/stand-in/stand-in.ts";
import { hostFilePath } from "../../../src/setup/host-files.ts";
import { duration, type Row } from "../report.ts";
import { interleave, median, medianInterval, timed } from "../sampling.ts";

/** Starts the host, and gives the time until it has listed its models, with the ids of Cursor's. */
type Start = () => Promise<[ms: number, models: string[]]>;

interface Host {
  name: string;
  file: "pi" | "opencode";
  samples: number;
  /** Runs `cursorx install`, which also caches the models. */
  install: (cli: StandIn) => Promise<Start>;
}

const EMPTY = {
  pi: "export default function () {}",
  opencode: 'export default { id: "empty", server: async () => ({}), setup: async () => {} };',
};

const HOSTS: Host[] = [
  { name: "Pi 1.10", file: "pi", samples: 21, install: (cli) => pi("pi-1.10", cli) },
  { name: "Pi 0.73 on Node", file: "pi", samples: 11, install: (cli) => pi("pi-0.73", cli, { node: true }) },
  { name: "OpenCode 2.2", file: "opencode", samples: 7, install: (cli) => opencode(2, cli) },
  { name: "OpenCode 1.19", file: "opencode", samples: 7, install: (cli) => opencode(1, cli) },
];

export async function* hosts(): AsyncGenerator<Row> {
  await import("../../fetch-hosts.ts");
  let processes = 0;
  for (const { name, file, samples, install } of HOSTS) {
    await using withOurs = standIn();
    await using withEmpty = standIn();
    const [ours, empty] = [await install(withOurs), await install(withEmpty)];
    await Bun.write(hostFilePath(file, withEmpty.env), EMPTY[file]);
    withOurs.processes.length = 0;

    // Only the account's own list has this model, so it shows that our file was loaded and read the cache.
    const trial = (start: Start, listsOurs: boolean) => async (): Promise<number> => {
      const [ms, models] = await start();
      assert.equal(models.includes("gpt-5.5"), listsOurs);
      return ms;
    };
    const times = await interleave({ ours: trial(ours, true), empty: trial(empty, false) }, { samples, warmUp: 2 });
    const added = times.ours.map((ms, index) => ms - times.empty[index]!);
    const sides: Row["sides"] = [duration(median(times.ours)), duration(median(times.empty))];
    const doubt = medianInterval(added).map(Math.round).join(" to ");
    yield {
      name: `Added to the start of ${name} (95%: ${doubt} ms)`,
      sides,
      figure: median(added),
      unit: " ms",
      atMost: 20,
    };
    processes += withOurs.processes.length;
  }
  const sides: Row["sides"] = [String(processes), "0"];
  yield { name: "Cursor processes started in all of these", sides, figure: processes, unit: "", atMost: 0 };
}

async function pi(version: PiVersion, cli: StandIn, options?: PiOptions): Promise<Start> {
  await installInPi(cli);
  // A model that Pi has with either file. It is never prompted.
  const args = ["--mode", "rpc", "--no-session", "--model", "openai/gpt-4o"];
  const { cmd, ...place } = piLaunch(version, cli, { ...options, args });
  return async () => {
    type Listing = { id?: string; data: { models: { provider: string; id: string }[] } };
    const listing = Promise.withResolvers<Listing>();
    const began = performance.now();
    await using child = new JsonChild<Listing>(cmd, place, (line) => line.id === "list" && listing.resolve(line));
    void child.stderr.then((stderr) => listing.reject(new Error(`Pi ended: ${stderr}`)));
    child.send({ id: "list", type: "get_available_models" });
    const { models } = (await listing.promise).data;
    return [performance.now() - began, models.filter(({ provider }) => provider === "cursor").map(({ id }) => id)];
  };
}

/** OpenCode loads its plugins when a project opens, which the first request for the project's models waits for. */
async function opencode(major: Major, cli: StandIn): Promise<Start> {
  const prepared = await openCode(major, cli);
  return async () => {
    await using host = new OpenCode(major, prepared.workspace, prepared.env, prepared.configFolder);
    await host.serve();
    return await timed(async () => {
      if (major === 1) return host.models();
      const { data } = await host.api<{ data: { providerID: string; id: string }[] }>("GET", "/api/model");
      return data.filter(({ providerID }) => providerID === "cursor").map(({ id }) => id);
    });
  };
}
