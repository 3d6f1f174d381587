import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { addAbortListener } from "node:events";
import type { Socket } from "node:net";
import { messageOf } from "../../core/errors.ts";
import { RpcPeer } from "../../wire/json-rpc.ts";
import type { JsonObject } from "../../wire/json.ts";
import { readLines } from "../../wire/lines.ts";
import { type ClosingReply, type Dialog, PROTOCOL, type ShimReply, type ShimRequest } from "../protocol.ts";

export interface ShimListener {
  onReply(reply: ShimReply): void;
  /** Resolves to the user's choice, if there is one. */
  onDialog?(dialog: Dialog): Promise<string | undefined>;
}

interface Running {
  child: ChildProcessWithoutNullStreams;
  peer: RpcPeer;
}

const REINSTALL = "Run `cursorx install pi` again, then /reload in Pi.";
const ABORTED: ClosingReply = { type: "error", message: "Stopped." };

/** `cursorx pi-shim`, started by the first request, and by the next one if it has died. */
export class ShimProcess {
  /** One for each open request. */
  readonly #listeners = new Set<ShimListener>();
  #running: Running | undefined;

  constructor(readonly command: string[]) {}

  /** Resolves to the closing reply. An abort resolves it at once, and the shim stops Cursor behind it. */
  async request({ type, ...params }: ShimRequest, listener: ShimListener, signal?: AbortSignal): Promise<ClosingReply> {
    if (signal?.aborted) return ABORTED;
    const { peer } = (this.#running ??= this.#start());
    const closing = peer.request(
      type,
      { protocol: PROTOCOL, ...params },
      {
        signal,
        onProgress: (reply) => {
          if (!signal?.aborted) listener.onReply(reply as ShimReply);
        },
        onQuestion: (dialog) => (signal?.aborted ? undefined : listener.onDialog?.(dialog as Dialog)),
      },
    ) as Promise<ClosingReply>;
    let listening: Disposable | undefined;
    const aborted = new Promise<ClosingReply>((resolve) => {
      listening = signal && addAbortListener(signal, () => resolve(ABORTED));
    });
    this.#listeners.add(listener);
    this.#keepPiAlive();
    try {
      return await Promise.race([closing, aborted]);
    } catch (thrown) {
      return { type: "error", message: messageOf(thrown) };
    } finally {
      listening?.[Symbol.dispose]();
      this.#listeners.delete(listener);
      this.#keepPiAlive();
    }
  }

  /** Tells the shim that nothing which the session still has open will be taken up. */
  release(session: string): void {
    this.#running?.peer.notify("release", { session });
  }

  /** The end of its input makes the shim end Cursor, and then itself. */
  stop(): void {
    this.#lose(this.#running, "The session was closed.");
  }

  #start(): Running {
    const [program, ...args] = this.command;
    const child = spawn(program!, [...args, "pi-shim"], { windowsHide: true });
    const peer = new RpcPeer({ write: (line) => void child.stdin.write(`${line}\n`) }, {}, parseReply);
    const running = { child, peer };
    const reading = peer
      .read(readLines(child.stdout))
      .catch(() => this.#lose(running, `cursorx said something that this extension cannot read. ${REINSTALL}`));
    let complaint = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => (complaint = (complaint + text).slice(-1000)));
    // A broken pipe means that the shim has ended, which `close` reports.
    child.stdin.on("error", () => {});
    child.on("error", () => this.#lose(running, `Cannot start ${program}. ${REINSTALL}`));
    child.on(
      "close",
      (code, signal) => void reading.then(() => this.#ended(running, signal ?? `exit code ${code}`, complaint.trim())),
    );
    return running;
  }

  #ended(running: Running, cause: string, lastWords: string): void {
    if (this.#running !== running) return;
    // The shim's last words go out as a notice, since in an error they could make Pi repeat the turn.
    const [first] = this.#listeners;
    if (lastWords) first?.onReply({ type: "notice", text: lastWords });
    this.#lose(running, `cursorx ended (${cause}). It starts again with your next message.`);
  }

  #lose(running: Running | undefined, message: string): void {
    if (!running || this.#running !== running) return;
    this.#keepPiAlive(false);
    this.#running = undefined;
    running.peer.fail(new Error(message));
    running.child.stdin.end();
  }

  /** `pi -p` exits only when nothing holds its event loop, so the shim may hold it only while it owes a reply. */
  #keepPiAlive(owed = this.#listeners.size > 0): void {
    const child = this.#running?.child;
    for (const handle of [child, child?.stdin, child?.stdout, child?.stderr] as (Partial<Socket> | undefined)[]) {
      if (owed) handle?.ref?.();
      else handle?.unref?.();
    }
  }
}

function parseReply(line: string): JsonObject {
  const message = JSON.parse(line) as JsonObject;
  if (message.jsonrpc !== "2.0") throw new Error("The shim is of a release that speaks another protocol.");
  return message;
}
