import { Bridge } from "../bridge/bridge.ts";
import type { Env } from "../core/folders.ts";
import type { Settings } from "../core/settings.ts";
import type { Cursor } from "../cursor/session.ts";
import { runAccountCommand } from "./account.ts";
import type { Exchange } from "./exchange.ts";
import type { Reply, Request } from "./protocol.ts";
import type { Service } from "./server.ts";
import { Turns } from "./turns.ts";

export type Prepare = () => Promise<{ settings: Settings; cursor: Cursor }>;

/**
 * Does what the extension asks. The settings are read for each request, so a mistake in them shows
 * in Pi and can be put right there, and `approve` or `tools` can change within a conversation.
 */
export class Shim implements Service {
  readonly #turns = new Turns();
  #bridge: Bridge | undefined;

  constructor(
    readonly env: Env,
    readonly prepare: Prepare,
  ) {}

  async answer(request: Request, exchange: Exchange): Promise<Reply> {
    if (request.type === "outcome") return this.#turns.outcome(request.card, exchange);
    if (request.type === "resume") return this.#turns.resume(request.card, exchange);

    const { settings, cursor } = await this.prepare();
    exchange.signal.throwIfAborted();
    if (request.type === "turn") {
      const { maxAgents, idleMinutes } = settings;
      this.#bridge ??= new Bridge({ cursor, env: this.env, maxAgents, idleMinutes });
      return this.#turns.start(request, this.#bridge, settings, exchange);
    }
    const report = request.type === "models" ? undefined : await runAccountCommand(request.type, this.env, exchange);
    // The extension reads the models from their cache, so that has to be filled before it hears the news.
    if (request.type === "models" || request.type === "login") await cursor.models({ signal: exchange.signal });
    if (report) await exchange.send({ type: "notice", text: report });
    return { type: "done" };
  }

  release(session: string): void {
    this.#turns.release(session);
  }

  async close(): Promise<void> {
    await this.#bridge?.close();
  }
}
