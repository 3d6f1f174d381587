import assert from "node:assert/strict";
import { stat, utimes } from "node:fs/promises";
import { JsonChild } from "../../support/json-child.ts";
import { type Major, OpenCode, openCode } from "../../support/opencode-host.ts";
import { installInPi, piLaunch, type PiOptions, type PiVersion } from "../../support/pi-host.ts";
import { fetchHosts } from "../../support/pinned-hosts.ts";
import { type StandIn, standIn } from "../../support/stand-in/stand-in.ts";
import { until } from "../../support/waiting.ts";
import { hostFilePath } from "../../../src/setup/host-files.ts";
import { added, count, detail, type Row } from "../report.ts";
import { interleave } from "../sampling.ts";

/** Starts the host, and gives the date at which it had listed its models, with the ids of Cursor's. */
type Start = () => Promise<{ models: string[]; listedAt: number }>;

interface Host {
  name: string;
  file: "pi" | "opencode";
  samples: number;
  /** OpenCode's start varies by far more than a plugin adds, so it has none. */
  atMost?: number;
  /** Runs `cursorx install`, which also caches the models. */
  install: (cli: StandIn) => Promise<Start>;
}

const EMPTY = {
  pi: "export default function () {}",
  opencode: 'export default { id: "empty", server: async () => ({}), setup: async () => {} };',
};

const HOSTS: Host[] = [
  { name: "Pi 1.10", file: "pi", samples: 15, atMost: 20, install: (cli) => pi("pi-1.10", cli) },
  {
    name: "Pi 0.73 on Node",
    file: "pi",
    samples: 15,
    atMost: 20,
    install: (cli) => pi("pi-0.73", cli, { node: true }),
  },
  { name: "OpenCode 2.2", file: "opencode", samples: 3, install: (cli) => opencode(2, cli) },
  { name: "OpenCode 1.19", file: "opencode", samples: 3, install: (cli) => opencode(1, cli) },
];

export async function* hosts(): AsyncGenerator<Row> {
  await fetchHosts(["pi-1.10", "pi-0.73", "opencode-1", "opencode-2"]);
  let processes = 0;
  for (const { name, file, samples, atMost, install } of HOSTS) {
    await using withOurs = standIn();
    await using withEmpty = standIn();
    const [ours, empty] = [await install(withOurs), await install(withEmpty)];
    await Bun.write(hostFilePath(file, withEmpty.env), EMPTY[file]);
    withOurs.processes.length = 0;

    const trials = {
      ours: () => sinceFirstRead(hostFilePath(file, withOurs.env), ours, true),
      empty: () => sinceFirstRead(hostFilePath(file, withEmpty.env), empty, false),
    };
    const times = await interleave(trials, { samples, warmUp: 1 });
    yield { ...added(`Added to the start of ${name}`, times.ours, times.empty), atMost, detail: name !== "Pi 1.10" };
    processes += withOurs.processes.length;
  }
  yield detail({ ...count("Cursor processes started in all of these", processes), atMost: 0 });
}

/**
 * The time from the host's first read of the file to its list of models. The file cannot affect what comes before,
 * which varies by far more than the target. Under `relatime`, only the first read moves an old access time.
 */
async function sinceFirstRead(path: string, start: Start, listsOurs: boolean): Promise<number> {
  await utimes(path, 0, (await stat(path)).mtime);
  const { models, listedAt } = await start();
  // Only the account's own list has this model, so it shows that our file was loaded and read the cache.
  assert.equal(models.includes("gpt-5.5"), listsOurs);
  const { atimeMs } = await stat(path);
  assert.ok(atimeMs > 0, "This measure needs a temporary folder that records access times.");
  return listedAt - atimeMs;
}

async function pi(version: PiVersion, cli: StandIn, options?: PiOptions): Promise<Start> {
  await installInPi(cli);
  // A model that Pi has with either file. It is never prompted.
  const args = ["--mode", "rpc", "--no-session", "--model", "openai/gpt-4o"];
  const { cmd, ...place } = piLaunch(version, cli, { ...options, args });
  return async () => {
    type Listing = { id?: string; data: { models: { provider: string; id: string }[] } };
    const listing = Promise.withResolvers<Listing>();
    await using child = new JsonChild<Listing>(cmd, place, (line) => line.id === "list" && listing.resolve(line));
    void child.stderr.then((stderr) => listing.reject(new Error(`Pi ended: ${stderr}`)));
    child.send({ id: "list", type: "get_available_models" });
    const listed = (await listing.promise).data.models.filter(({ provider }) => provider === "cursor");
    return { models: listed.map(({ id }) => id), listedAt: Date.now() };
  };
}

/** OpenCode loads its plugins when a project opens, which the first request for the project's models waits for. */
async function opencode(major: Major, cli: StandIn): Promise<Start> {
  const prepared = await openCode(major, cli);
  return async () => {
    await using host = new OpenCode(major, prepared.workspace, prepared.env, prepared.configFolder);
    await host.serve();
    if (major === 1) return { models: await host.models(), listedAt: Date.now() };
    // OpenCode 2 waits only so long, and then answers 503 until the plugins have loaded.
    const { data } = await until(() =>
      host.api<{ data: { providerID: string; id: string }[] }>("GET", "/api/model").catch((error: Error) => {
        if (!error.message.includes("did not finish activating")) throw error;
        return undefined;
      }),
    );
    const listed = data.filter(({ providerID }) => providerID === "cursor");
    return { models: listed.map(({ id }) => id), listedAt: Date.now() };
  };
}
