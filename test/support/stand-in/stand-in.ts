import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { IGNORE_WORKSPACE } from "../../../src/commands/host-code.ts";
import { sandbox } from "../sandbox.ts";
import { builtInModel } from "./built-in-model.ts";
import type { ContextEntry, StandIn, StandInOptions } from "./contract.ts";
import { link, type TurnStart } from "./link.ts";
import { RemoteTurns } from "./remote-turns.ts";
import type { Message } from "./rpc.ts";

export type * from "./contract.ts";

interface Ledger {
  /** Each running process, with a promise of its end. */
  running: Map<number, Promise<void>>;
  /** The process groups of running shell commands, which outlive a killed CLI. */
  commands: Set<number>;
  failures: unknown[];
}

/** A Cursor CLI in a sandbox of its own. The test must not block while it runs, so never start it with `spawnSync`. */
export function standIn(options: StandInOptions = {}): StandIn {
  const { [Symbol.dispose]: removeSandbox, ...box } = sandbox();
  const address = join(box.root, "link");
  const path = writeLauncher(join(box.root, "bin"), address);
  const ledger: Ledger = { running: new Map(), commands: new Set(), failures: [] };
  const sockets: Socket[] = [];
  const cli: StandIn = {
    ...box,
    env: { ...box.env, CURSOR_AGENT_PATH: path },
    path,
    model: options.model ?? builtInModel,
    quirks: { ...options.quirks },
    processes: [],
    received: [],
    turns: [],
    living: () => [...ledger.running.keys()].filter((pid) => signal(pid, 0)),
    async kill(only) {
      const targets = [...ledger.running].filter(([pid]) => only === undefined || pid === only);
      for (const [pid] of targets) signal(pid, "SIGKILL");
      await Promise.all(targets.map(([, ended]) => ended));
    },
    async [Symbol.asyncDispose]() {
      server.close();
      await cli.kill();
      for (const socket of sockets) socket.destroy();
      for (const group of ledger.commands) signal(-group, "SIGKILL");
      removeSandbox();
      if (ledger.failures.length > 0) throw ledger.failures[0];
    },
  };
  const server = createServer((socket) => {
    sockets.push(socket);
    attend(socket, cli, ledger);
  });
  server.listen(address).unref();
  return cli;
}

function attend(socket: Socket, cli: StandIn, { running, commands, failures }: Ledger): void {
  let pid = 0;
  const ended = Promise.withResolvers<void>();
  const peer = link(socket, {
    started(start: StandIn["processes"][number]) {
      pid = start.pid;
      running.set(pid, ended.promise);
      cli.processes.push(start);
      return cli.quirks;
    },
    received: (message: Message) => void cli.received.push({ pid, message }),
    signedOut: (signedOut: boolean) => void (cli.quirks = { ...cli.quirks, signedOut }),
    failsSessionStart() {
      const left = cli.quirks.failsSessionStarts ?? 0;
      if (left > 0) cli.quirks = { ...cli.quirks, failsSessionStarts: left - 1 };
      return left > 0;
    },
    command: ([group, runs]: [number, boolean]) => void (runs ? commands.add(group) : commands.delete(group)),
    play: (start: TurnStart) => turns.play(start),
    playSubagent: (actor: string) => turns.playSubagent(actor),
    learn: ([turn, entry]: [string, ContextEntry]) => turns.learn(turn, entry),
    end: ([turn, interrupted]: [string, boolean]) => turns.end(turn, interrupted),
  });
  const turns: RemoteTurns = new RemoteTurns(peer, cli, (error) => failures.push(error));
  socket.on("close", () => {
    running.delete(pid);
    turns.interruptAll();
    ended.resolve();
  });
}

function writeLauncher(folder: string, address: string): string {
  const quoted = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;
  const words = [process.execPath, ...IGNORE_WORKSPACE, join(import.meta.dir, "cli.ts"), address];
  const path = join(folder, "cursor-agent");
  mkdirSync(folder);
  writeFileSync(path, `#!/bin/sh\nunset BUN_OPTIONS\nexec ${words.map(quoted).join(" ")} "$@"\n`, { mode: 0o755 });
  return path;
}

/** False if there is no such process. */
function signal(pid: number, name: "SIGKILL" | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}
