import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { addAbortListener } from "node:events";
import type { Socket } from "node:net";
import { LineSplitter } from "../../wire/lines.ts";
import { type ClosingReply, type ShimNotification, PROTOCOL, type ShimReply, type ShimRequest } from "../protocol.ts";

interface OpenRequest {
  onReply(reply: ShimReply): void;
  close(closing: ClosingReply): void;
}

const REINSTALL = "Run `cursorx install pi` again, then /reload in Pi.";

/** `cursorx pi-shim`, started by the first request, and by the next one if it has died. */
export class ShimProcess {
  readonly #pending = new Map<number, OpenRequest>();
  #child: ChildProcessWithoutNullStreams | undefined;
  #count = 0;

  constructor(readonly command: string[]) {}

  /** Resolves to the closing reply. An abort resolves it at once, and the shim stops Cursor behind it. */
  async request(
    request: ShimRequest,
    onReply: (reply: ShimReply) => void,
    signal?: AbortSignal,
  ): Promise<ClosingReply> {
    const aborted: ClosingReply = { type: "error", message: "Stopped." };
    if (signal?.aborted) return aborted;
    const id = ++this.#count;
    this.#child ??= this.#start();
    this.#write(id, request);
    const closing = new Promise<ClosingReply>((resolve) => {
      const close = (reply: ClosingReply): void => {
        this.#pending.delete(id);
        this.#keepPiAlive();
        resolve(reply);
      };
      this.#pending.set(id, { onReply, close });
    });
    this.#keepPiAlive();
    using _ =
      signal &&
      addAbortListener(signal, () => {
        this.notify({ type: "cancel", request: id });
        this.#pending.get(id)?.close(aborted);
      });
    return await closing;
  }

  notify(notification: ShimNotification): void {
    this.#write(++this.#count, notification);
  }

  /** The end of its input makes the shim end Cursor, and then itself. */
  stop(): void {
    if (this.#child) this.#lose(this.#child, "The session was closed.");
  }

  #write(id: number, body: ShimRequest | ShimNotification): void {
    this.#child?.stdin.write(`${JSON.stringify({ protocol: PROTOCOL, id, ...body })}\n`);
  }

  #start(): ChildProcessWithoutNullStreams {
    const [program, ...args] = this.command;
    const child = spawn(program!, [...args, "pi-shim"], { windowsHide: true });
    const splitter = new LineSplitter();
    let complaint = "";
    child.stdout.on("data", (chunk: Buffer) => {
      try {
        for (const line of splitter.push(chunk)) this.#receive(JSON.parse(line) as ShimReply & { id: number });
      } catch {
        this.#lose(child, `cursorx said something that this extension cannot read. ${REINSTALL}`);
      }
    });
    child.stderr.setEncoding("utf8").on("data", (text: string) => (complaint = (complaint + text).slice(-1000)));
    // A broken pipe means that the shim has ended, which `close` reports.
    child.stdin.on("error", () => {});
    child.on("error", () => this.#lose(child, `Cannot start ${program}. ${REINSTALL}`));
    child.on("close", (code, signal) => {
      if (this.#child !== child) return;
      // Its last words go out as a notice, since in an error they could make Pi repeat the turn.
      const [first] = this.#pending.values();
      if (complaint.trim()) first?.onReply({ type: "notice", text: complaint.trim() });
      this.#lose(child, `cursorx ended (${signal ?? `exit code ${code}`}). It starts again with your next message.`);
    });
    return child;
  }

  #receive(reply: ShimReply & { id: number }): void {
    const pending = this.#pending.get(reply.id);
    if (reply.type === "done" || reply.type === "error") pending?.close(reply);
    else pending?.onReply(reply);
  }

  #lose(child: ChildProcessWithoutNullStreams, message: string): void {
    if (this.#child !== child) return;
    for (const pending of this.#pending.values()) pending.close({ type: "error", message });
    child.stdin.end();
    this.#child = undefined;
  }

  /** `pi -p` exits only when nothing holds its event loop, so the shim may hold it only while it owes a reply. */
  #keepPiAlive(): void {
    const child = this.#child;
    for (const handle of [child, child?.stdin, child?.stdout, child?.stderr] as (Partial<Socket> | undefined)[]) {
      if (this.#pending.size > 0) handle?.ref?.();
      else handle?.unref?.();
    }
  }
}
