import assert from "node:assert/strict";
import { type Major, openCode } from "../../support/opencode-host.ts";
import { installInPi, PiHost } from "../../support/pi-host.ts";
import { fetchHosts } from "../../support/pinned-hosts.ts";
import { type StandIn, standIn } from "../../support/stand-in/stand-in.ts";
import { hidden, type Row } from "../report.ts";
import { MODEL, RECORDED_START } from "../workload.ts";

const TYPING_MS = 5_000;

/** Starts the host with a Cursor model selected. Once it is ready, resolves to the way to send a message. */
type Start = (cli: StandIn) => Promise<AsyncDisposable & { send(text: string): unknown }>;

const HOSTS: Record<string, Start> = {
  "Pi 1.10": pi,
  "OpenCode 2.2": (cli) => opencode(2, cli),
  "OpenCode 1.19": (cli) => opencode(1, cli),
};

export async function* firstMessage(): AsyncGenerator<Row> {
  await fetchHosts(["pi-1.10", "opencode-1", "opencode-2"]);
  for (const [name, start] of Object.entries(HOSTS)) {
    const [warm, cold] = [await waitIn(start, TYPING_MS), await waitIn(start, 0)];
    yield { ...hidden(`The first message in ${name}, after 5 s vs at once`, warm, cold), atLeast: 85 };
  }
}

/** From sending the message until the model has it. */
async function waitIn(start: Start, typingMs: number): Promise<number> {
  const prompted = Promise.withResolvers<number>();
  await using cli = standIn({ model: (turn) => (prompted.resolve(performance.now()), turn.say("Hello.")) });
  await using host = await start(cli);
  await Bun.sleep(typingMs);
  const sentAt = performance.now();
  await host.send("The first message");
  const waited = (await prompted.promise) - sentAt;
  assert.deepEqual([cli.turns[0]!.model.id, cli.turns[0]!.prompt.includes("The first message")], [MODEL, true]);
  return waited;
}

async function pi(cli: StandIn): ReturnType<Start> {
  await installInPi(cli);
  cli.quirks = RECORDED_START;
  const host = new PiHost("pi-1.10", cli, { args: ["--model", `cursor/${MODEL}`] });
  await host.command("get_state");
  return { send: (text) => host.prompt(text), [Symbol.asyncDispose]: () => host[Symbol.asyncDispose]() };
}

/** Only its TUI starts Cursor early. */
async function opencode(major: Major, cli: StandIn): ReturnType<Start> {
  const host = await openCode(major, cli, { config: { model: `cursor/${MODEL}` } });
  cli.quirks = RECORDED_START;
  const tui = await host.tui();
  return { send: (text) => tui.send(text), [Symbol.asyncDispose]: () => host[Symbol.asyncDispose]() };
}
