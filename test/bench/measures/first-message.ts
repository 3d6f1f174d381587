import assert from "node:assert/strict";
import { type Major, openCode } from "../../support/opencode-host.ts";
import { installInPi, PiHost } from "../../support/pi-host.ts";
import { fetchHosts } from "../../support/pinned-hosts.ts";
import { type StandIn, standIn } from "../../support/stand-in/stand-in.ts";
import { until } from "../../support/waiting.ts";
import { detail, hidden, share, type Row } from "../report.ts";
import { MODEL, RECORDED_START } from "../workload.ts";

const TYPING_MS = 5_000;
const START_UP_MS = Object.values(RECORDED_START.delaysMs!).reduce((sum, ms) => sum + ms);

/** Installs cursorx, and starts the host with a Cursor model selected. Once it is ready, resolves to the way to send a message. */
type Start = (cli: StandIn) => Promise<AsyncDisposable & { send(text: string): unknown }>;

const HOSTS: Record<string, Start> = {
  "Pi 1.11": pi,
  "OpenCode 2.2": (cli) => opencode(2, cli),
  "OpenCode 1.19": (cli) => opencode(1, cli),
};

export async function* firstMessage(): AsyncGenerator<Row> {
  await fetchHosts(["pi-1.11", "opencode-1", "opencode-2"]);
  for (const [name, start] of Object.entries(HOSTS)) {
    const [warm, cold] = [await waitIn(start, TYPING_MS), await waitIn(start, 0)];
    yield share(`First message in ${name} vs no typing`, warm.ms, cold.ms);
    const left = hidden("Cursor's start-up that was left of it, vs the whole", warm.startUpMs, START_UP_MS);
    yield detail({ ...left, atLeast: 85 });
  }
}

/** From sending the message until the model has it, and until the Cursor process that got it was ready. */
async function waitIn(start: Start, typingMs: number): Promise<{ ms: number; startUpMs: number }> {
  await using cli = standIn({ model: (turn) => turn.say("Hello.") });
  await using host = await start(cli);
  await Bun.sleep(typingMs);
  const sentAt = performance.now();
  await host.send("The first message");
  const { pid, model, prompt } = await until(() => cli.turns[0], 30_000);
  assert.deepEqual([model.id, prompt.includes("The first message")], [MODEL, true]);
  const lastAt = (method: string): number =>
    cli.received.findLast((each) => each.pid === pid && each.message.method === method)!.at;
  const readyAt = lastAt("session/set_config_option") + RECORDED_START.delaysMs!.modelSwitch!;
  return { ms: lastAt("session/prompt") - sentAt, startUpMs: Math.max(0, readyAt - sentAt) };
}

async function pi(cli: StandIn): ReturnType<Start> {
  await installInPi(cli);
  cli.quirks = RECORDED_START;
  const host = new PiHost("pi-1.11", cli, { args: ["--model", `cursor/${MODEL}`] });
  await host.command("get_state");
  return { send: (text) => host.prompt(text), [Symbol.asyncDispose]: () => host[Symbol.asyncDispose]() };
}

/** Only its TUI starts Cursor early. */
async function opencode(major: Major, cli: StandIn): ReturnType<Start> {
  const host = await openCode(major, cli, { config: { model: `cursor/${MODEL}` } });
  cli.quirks = RECORDED_START;
  const tui = await host.tui();
  // It takes no message until it shows the model.
  await tui.draws("Sonnet");
  return { send: (text) => tui.send(text), [Symbol.asyncDispose]: () => host[Symbol.asyncDispose]() };
}
