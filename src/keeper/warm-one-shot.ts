/** The command's side of `--warm`: one turn, run in a keeper. */
import { addAbortListener } from "node:events";
import { type AgentEvent, isEnd } from "../agent/events.ts";
import type { Peer } from "../control/peer.ts";
import type { Part } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { KeeperFinder, type KeeperLaunch } from "./finder.ts";
import type { KeptTurnOptions, OneShotReply, OneShotRequest, SentError, SentEvent, TurnRequest } from "./protocol.ts";

/** A keeper may be leaving just as it is called. */
const ATTEMPTS = 3;
/** Longer than a keeper takes to end Cursor by force. */
const CANCEL_MS = 20_000;

/** Gives `undefined` if no keeper can run, as under a read-only state folder. Nothing has been sent by then. */
export async function openWarm<Spec>(
  launch: KeeperLaunch,
  request: Omit<OneShotRequest<Spec>, "ask">,
  onWait: () => void,
): Promise<WarmOneShot | undefined> {
  const finder = new KeeperFinder(launch);
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const keeper = (await finder.find()) ?? (await finder.start().catch(() => undefined));
    if (!keeper) return undefined;
    await keeper.send({ ask: "oneShot", ...request } satisfies OneShotRequest<Spec>);
    const reply = await keeper.receive<OneShotReply>();
    if (reply && "id" in reply) return new WarmOneShot(reply.id, keeper, onWait);
    keeper[Symbol.dispose]();
    if (reply) throw revived(reply.error);
  }
  return undefined;
}

class WarmOneShot implements AsyncDisposable {
  readonly id: string;
  readonly #keeper: Peer;
  readonly #onWait: () => void;

  constructor(id: string, keeper: Peer, onWait: () => void) {
    this.id = id;
    this.#keeper = keeper;
    this.#onWait = onWait;
  }

  async *turn(prompt: Part[], { signal, schema }: KeptTurnOptions): AsyncGenerator<AgentEvent> {
    const keeper = this.#keeper;
    if (signal.aborted) return void (yield { type: "done", stopReason: "cancelled" });
    // Not awaited, so that a cancel is heard while a long prompt is on its way.
    void keeper.send({ prompt, schema } satisfies TurnRequest);
    using _cancel = addAbortListener(signal, () => {
      void keeper.send({ cancel: true });
      setTimeout(() => keeper[Symbol.dispose](), CANCEL_MS).unref();
    });

    for (let event; (event = await keeper.receive<SentEvent>());) {
      if (event.type === "waiting") this.#onWait();
      else yield event.type === "error" ? { type: "error", error: revived(event.error) } : event;
      if (isEnd(event)) return;
    }
    yield signal.aborted ? { type: "done", stopReason: "cancelled" } : { type: "error", error: keeperDied() };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#keeper[Symbol.dispose]();
  }
}

function revived({ code, message, ...details }: SentError): CursorxError {
  return new CursorxError(code, message, details);
}

function keeperDied(): CursorxError {
  const message = "The keeper, the background cursorx of --warm, ended in the middle of this turn.";
  const hint = "The turn may have done part of its work. The next command starts another keeper.";
  return new CursorxError("crashed", message, { hint });
}
