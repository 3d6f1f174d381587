/** The command's side of `--warm`: one turn, run in a keeper. */
import { addAbortListener } from "node:events";
import type { AgentEnd, AgentEvent } from "../agent/events.ts";
import { HungUp, type Link } from "../control/link.ts";
import type { Part } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { KeeperFinder, type KeeperLaunch } from "./finder.ts";
import type { OpenParams, TurnParams, TurnProgress } from "./protocol.ts";

/** A keeper may be leaving just as it is called. */
const ATTEMPTS = 3;
/** Longer than a keeper takes to end Cursor by force. */
const CANCEL_MS = 20_000;

/** Gives `undefined` if no keeper can run, as under a read-only state folder. Nothing has been sent by then. */
export async function openWarm(
  launch: KeeperLaunch,
  params: OpenParams,
  onWait: () => void,
): Promise<WarmOneShot | undefined> {
  const finder = new KeeperFinder(launch);
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const keeper = (await finder.find()) ?? (await finder.start().catch(() => undefined));
    if (!keeper) return undefined;
    try {
      return new WarmOneShot(await keeper.request<string>("open", params), keeper, onWait);
    } catch (thrown) {
      keeper[Symbol.dispose]();
      if (!(thrown instanceof HungUp)) throw thrown;
    }
  }
  return undefined;
}

class WarmOneShot implements AsyncDisposable {
  constructor(
    readonly id: string,
    private readonly keeper: Link,
    private readonly onWait: () => void,
  ) {}

  async *turn(
    prompt: Part[],
    { signal, ...options }: Omit<TurnParams, "prompt"> & { signal: AbortSignal },
  ): AsyncGenerator<AgentEvent> {
    const { keeper } = this;
    if (signal.aborted) {
      yield { type: "done", stopReason: "cancelled" };
      return;
    }
    using _patience = addAbortListener(signal, () => setTimeout(() => keeper[Symbol.dispose](), CANCEL_MS).unref());
    const events = keeper.follow<TurnProgress, AgentEnd>("turn", { prompt, ...options } satisfies TurnParams, {
      signal,
    });
    try {
      let step = await events.next();
      for (; !step.done; step = await events.next()) {
        if (step.value.type === "waiting") this.onWait();
        else yield step.value;
      }
      yield step.value;
    } catch (thrown) {
      if (!(thrown instanceof HungUp)) yield { type: "error", error: CursorxError.from(thrown) };
      else yield signal.aborted ? { type: "done", stopReason: "cancelled" } : { type: "error", error: keeperDied() };
    } finally {
      keeper[Symbol.dispose]();
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.keeper[Symbol.dispose]();
  }
}

function keeperDied(): CursorxError {
  const message = "The keeper, the background cursorx of --warm, ended in the middle of this turn.";
  const hint = "The turn may have done part of its work. The next command starts another keeper.";
  return new CursorxError("crashed", message, { hint });
}
