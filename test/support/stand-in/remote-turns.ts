import type { Actions, ContextEntry, ModelTurn, StandIn } from "./contract.ts";
import { aborted, type Act, extend, TURN_OVER, type TurnStart, unlessAborted } from "./link.ts";
import { type Peer, RpcError } from "./rpc.ts";

const RELAYED = [
  ...(["say", "think", "flood", "show", "update", "raw", "request", "mcp", "lookUp", "loadBuiltIn"] as const),
  ...(["read", "write", "edit", "patch", "delete", "grep", "glob", "ls", "lints", "generateImage"] as const),
  ...(["shell", "background", "watch", "fetch", "search", "todos", "plan", "ask"] as const),
  ...([
    "switchMode",
    "switchModel",
    "switchTeam",
    "fail",
    "tearDown",
    "stop",
    "reject",
    "crash",
    "timeOutCalls",
  ] as const),
];

/** Plays one process's turns with the test's model, and relays what the model does. */
export class RemoteTurns {
  readonly #histories = new Map<string, ContextEntry[]>();
  readonly #open = new Map<string, { context: ContextEntry[]; stop: AbortController }>();
  readonly #subagents = new Map<string, () => Promise<void>>();

  constructor(
    private readonly peer: Peer,
    private readonly cli: Pick<StandIn, "model" | "turns">,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  async play({ turn: id, facts, news, prompt }: TurnStart): Promise<void> {
    const history = [...(this.#histories.get(facts.sessionId) ?? []), ...news];
    this.#histories.set(facts.sessionId, history);
    const [context, stop] = [[...history, prompt], new AbortController()];
    const turn: ModelTurn = { ...facts, ...this.#actions(id, stop.signal), context, signal: stop.signal };
    this.#open.set(id, { context, stop });
    this.cli.turns.push(turn);
    await this.#guarded(() => this.cli.model(turn));
  }

  playSubagent(actor: string): Promise<void> {
    return this.#subagents.get(actor)!();
  }

  learn(turn: string, entry: ContextEntry): void {
    const open = this.#open.get(turn);
    if (open) extend(open.context, entry);
  }

  end(turn: string, interrupted: boolean): void {
    if (interrupted) this.#open.get(turn)?.stop.abort(new RpcError(TURN_OVER, "The turn is over"));
    this.#open.delete(turn);
  }

  interruptAll(): void {
    for (const turn of this.#open.keys()) this.end(turn, true);
  }

  async #guarded(run: () => unknown): Promise<void> {
    try {
      await run();
    } catch (error) {
      if (error instanceof RpcError && error.code === TURN_OVER) return;
      this.onFailure(error);
      throw error;
    }
  }

  #actions(actor: string, signal: AbortSignal): Actions {
    const act = (action: keyof Actions, args: unknown[]) =>
      unlessAborted(signal, () => this.peer.call<void>("act", { actor, action, args } satisfies Act));
    const relayed = Object.fromEntries(RELAYED.map((action) => [action, (...args: unknown[]) => act(action, args)]));
    return {
      ...(relayed as unknown as Pick<Actions, (typeof RELAYED)[number]>),
      stall: () => aborted(signal),
      subagent: (task, run, options) => {
        const child = crypto.randomUUID();
        this.#subagents.set(child, () => this.#guarded(() => run(this.#actions(child, signal))));
        return act("subagent", [task, child, options]);
      },
    };
  }
}
