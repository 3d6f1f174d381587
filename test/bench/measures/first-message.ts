import assert from "node:assert/strict";
import { type Major, openCode } from "../../support/opencode-host.ts";
import { installInPi, PiHost } from "../../support/pi-host.ts";
import { fetchHosts } from "../../support/pinned-hosts.ts";
import { type Quirks, type StandIn, standIn } from "../../support/stand-in/stand-in.ts";
import { until } from "../../support/waiting.ts";
import { hidden, ratio, type Row } from "../report.ts";
import { MODEL, RECORDED_START } from "../workload.ts";

const TYPING_MS = 5_000;
const START_UP_MS = Object.values(RECORDED_START.delaysMs!).reduce((sum, ms) => sum + ms);

/** Installs cursorx, and starts the host with a Cursor model selected. Once it is ready, resolves to the way to send a message. */
type Start = (cli: StandIn, quirks: Quirks) => Promise<AsyncDisposable & { send(text: string): unknown }>;

const HOSTS: Record<string, Start> = {
  "Pi 1.11": pi,
  "OpenCode 2.2": (...site) => opencode(2, ...site),
  "OpenCode 1.19": (...site) => opencode(1, ...site),
};

export async function* firstMessage(): AsyncGenerator<Row> {
  await fetchHosts(["pi-1.11", "opencode-1", "opencode-2"]);
  for (const [name, start] of Object.entries(HOSTS)) {
    const warm = await waitIn(start, RECORDED_START, TYPING_MS);
    const floor = await waitIn(start, {}, TYPING_MS);
    yield ratio(`The first message in ${name}, after 5 s vs at once`, warm, await waitIn(start, RECORDED_START, 0));
    const figure = Math.min(100, 100 * (1 - (warm - floor) / START_UP_MS));
    yield { ...hidden("The same vs with a Cursor that needs no start-up", warm, floor), figure, atLeast: 85 };
  }
}

/** From sending the message until the model has it. */
async function waitIn(start: Start, quirks: Quirks, typingMs: number): Promise<number> {
  let promptedAt: number | undefined;
  await using cli = standIn({ model: (turn) => ((promptedAt ??= performance.now()), turn.say("Hello.")) });
  await using host = await start(cli, quirks);
  await Bun.sleep(typingMs);
  const sentAt = performance.now();
  await host.send("The first message");
  const waited = (await until(() => promptedAt, 30_000)) - sentAt;
  assert.deepEqual([cli.turns[0]!.model.id, cli.turns[0]!.prompt.includes("The first message")], [MODEL, true]);
  return waited;
}

async function pi(cli: StandIn, quirks: Quirks): ReturnType<Start> {
  await installInPi(cli);
  cli.quirks = quirks;
  const host = new PiHost("pi-1.11", cli, { args: ["--model", `cursor/${MODEL}`] });
  await host.command("get_state");
  return { send: (text) => host.prompt(text), [Symbol.asyncDispose]: () => host[Symbol.asyncDispose]() };
}

/** Only its TUI starts Cursor early. */
async function opencode(major: Major, cli: StandIn, quirks: Quirks): ReturnType<Start> {
  const host = await openCode(major, cli, { config: { model: `cursor/${MODEL}` } });
  cli.quirks = quirks;
  const tui = await host.tui();
  // It takes no message until it shows the model.
  await tui.draws("Sonnet");
  return { send: (text) => tui.send(text), [Symbol.asyncDispose]: () => host[Symbol.asyncDispose]() };
}
