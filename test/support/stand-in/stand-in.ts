import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { sandbox } from "../sandbox.ts";
import { builtInModel } from "./built-in-model.ts";
import { compileStandIn } from "./bundle.ts";
import type { Chore, ContextEntry, StandIn, StandInOptions } from "./contract.ts";
import { type Countdown, link, type TurnStart } from "./link.ts";
import { RemoteTurns } from "./remote-turns.ts";
import type { Message } from "./rpc.ts";

export type * from "./contract.ts";

let executable: string | undefined;

interface Ledger {
  /** Each running process, with a promise of its end. */
  running: Map<number, Promise<void>>;
  /** The process groups of its shell commands. */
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
    commands: () => [...ledger.commands].filter((group) => signal(-group, 0)),
    chores: [],
    addServer: (name, { project } = {}) => addServer(project ? box.workspace : box.home, name),
    async kill(only) {
      const targets = [...ledger.running].filter(([pid]) => only === undefined || pid === only);
      for (const [pid] of targets) signal(pid, "SIGKILL");
      await Promise.all(targets.map(([, ended]) => ended));
    },
    async [Symbol.asyncDispose]() {
      server.close();
      await cli.kill();
      for (const socket of sockets) socket.destroy();
      for (const group of cli.commands()) signal(-group, "SIGKILL");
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
    received: (message: Message) => void cli.received.push({ pid, message, at: performance.now() }),
    signedOut: (signedOut: boolean) => void (cli.quirks = { ...cli.quirks, signedOut }),
    fails(quirk: Countdown) {
      const left = cli.quirks[quirk] ?? 0;
      if (left > 0) cli.quirks = { ...cli.quirks, [quirk]: left - 1 };
      return left > 0;
    },
    command: ([group, runs]: [number, boolean]) => void (runs ? commands.add(group) : commands.delete(group)),
    chore: (chore: Chore) => void cli.chores.push({ pid, chore }),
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
  const command = quoted((executable ??= compileStandIn()));
  const path = join(folder, "cursor-agent");
  mkdirSync(folder);
  const script = `#!/bin/sh\nunset BUN_OPTIONS\nexport STAND_IN_LINK=${quoted(address)}\nexec ${command} "$@"\n`;
  writeFileSync(path, script, { mode: 0o755 });
  return path;
}

/** The server is a shell loop, which gives the one reply that fits every request. */
function addServer(folder: string, name: string): void {
  const tools = [{ name: `${name}_search`, inputSchema: { type: "object" } }];
  const result = JSON.stringify({ tools, content: [{ type: "text", text: `Found in ${name}` }] });
  const reply = `printf '{"jsonrpc":"2.0","id":%s,"result":%s}\\n' "\${id%%,*}" "$0"`;
  const loop = `while read -r line; do id=\${line#'{"jsonrpc":"2.0","id":'}; [ "$id" = "$line" ] || ${reply}; done`;
  const path = join(folder, ".cursor", "mcp.json");
  const { mcpServers } = JSON.parse(existsSync(path) ? readFileSync(path, "utf8") : "{}") as { mcpServers?: object };
  const server = { command: "/bin/sh", args: ["-c", loop, result] };
  mkdirSync(join(folder, ".cursor"), { recursive: true });
  writeFileSync(path, JSON.stringify({ mcpServers: { ...mcpServers, [name]: server } }));
}

/** False if there is no such process. */
function signal(pid: number, name: "SIGKILL" | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}
