import { describe, expect, test } from "bun:test";
import { connect } from "node:net";
import { binary } from "../support/binary.ts";
import { ShimClient, ShimSession } from "../support/pi-shim-client.ts";
import { HAS_PROCESS_TABLE } from "../support/process-table.ts";
import { proxyProcess } from "../support/proxy-process.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { memoryCap } from "./memory-cap.ts";

const CAP_MB = 200;

/** Each starts a turn and reads nothing of it, until `read` is called. */
const CLIENTS = {
  async proxy(cli, stack) {
    const { baseURL, token, child } = stack.use(await proxyProcess(cli.env, cli.workspace));
    const { host, hostname, port } = new URL(baseURL);
    const body = JSON.stringify({ messages: [{ role: "user", content: "Go" }], stream: true });
    const socket = stack.adopt(connect(Number(port), hostname).pause(), (opened) => opened.destroy());
    socket.write(`POST /v1/chat/completions HTTP/1.1\r\nHost: ${host}\r\nAuthorization: Bearer ${token}\r\n`);
    socket.write(`Content-Length: ${body.length}\r\n\r\n${body}`);
    return { child, read: () => socket.resume() };
  },

  async "pi-shim"(cli, stack) {
    const shim = stack.use(await ShimClient.start(cli));
    const reading = Promise.withResolvers();
    stack.defer(reading.resolve);
    void new ShimSession(shim).prompt("Go", { onReply: () => reading.promise });
    return { child: shim.child.process, read: reading.resolve };
  },

  "repl -p": (cli, stack) => repl(cli, stack, "-p"),
  "repl --json": (cli, stack) => repl(cli, stack, "--json"),
};

async function repl({ env, workspace: cwd }, stack, flag) {
  const child = Bun.spawn([await binary(), "repl", flag, "Go"], { env, cwd, stderr: "ignore", lazy: true });
  stack.defer(() => (child.kill("SIGKILL"), child.exited));
  return { child, read: () => void child.stdout.pipeTo(new WritableStream()) };
}

describe.if(HAS_PROCESS_TABLE).each(["acp", "print"])(
  "under %s, an endless answer waits for the reader of",
  (backend) => {
    test.each(Object.keys(CLIENTS))("%s", async (client) => {
      let megabytes = 0;
      await using cli = standIn({
        async model(turn) {
          for (; ; megabytes += 0.25) await turn.flood(64, "word ".repeat(820));
        },
      });
      cli.env.CURSORX_BACKEND = backend;
      await using stack = new AsyncDisposableStack();
      const { child, read } = await CLIENTS[client](cli, stack);
      using _cap = memoryCap(child, CAP_MB);

      let [held, still] = [0, 0];
      await until(() => {
        [held, still] = [megabytes, megabytes > 0 && megabytes === held ? still + 1 : 0];
        return still > 50;
      });

      expect(held).toBeLessThan(32);
      read();
      await until(() => megabytes > held + 2);
    });
  },
);
