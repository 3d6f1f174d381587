import { Bridge } from "../bridge/bridge.ts";
import type { HostSetup } from "../bridge/request.ts";
import type { Env } from "../core/folders.ts";
import type { Settings } from "../core/settings.ts";
import { rememberTrust, untrustedHooks } from "../cursor/trust.ts";
import type { Engine } from "../engine/engine.ts";
import { runAccountCommand } from "./account.ts";
import { toChatRequest, toHostSetup } from "./chat-request.ts";
import { readContext } from "./context.ts";
import { askForTrust } from "./dialogs.ts";
import type { ShimReply, ShimRequest } from "./protocol.ts";
import type { ReplyChannel, ShimService } from "./server.ts";
import { Turns } from "./turns.ts";

/**
 * Does what the extension asks. The settings are read for each request, so a mistake in them shows
 * in Pi and can be put right there, and `approve` or `tools` can change within a conversation.
 */
export class Shim implements ShimService {
  readonly #turns = new Turns();
  #bridge: Bridge | undefined;

  constructor(
    readonly env: Env,
    readonly prepare: () => Promise<{ settings: Settings; engine: Engine }>,
  ) {}

  async answer(request: ShimRequest, channel: ReplyChannel): Promise<ShimReply> {
    if (request.type === "outcome") return this.#turns.outcome(request.card, channel);
    if (request.type === "resume") return this.#turns.resume(request.card, channel);

    const { settings, engine } = await this.prepare();
    channel.signal.throwIfAborted();
    const bridge = (this.#bridge ??= new Bridge(engine));
    if (request.type === "turn") {
      const conversation = readContext(request.context);
      const chat = toChatRequest(request, conversation, settings);
      await this.#offerTrust(chat, channel);
      return this.#turns.start(chat, conversation.cards, bridge, channel);
    }
    if (request.type === "warm") {
      const tools = request.tools.map((name) => ({ name, description: "", parameters: {} }));
      const setup = toHostSetup(request, tools, settings);
      bridge.warm(setup, { offersTools: setup.tools.length > 0 });
      return { type: "done" };
    }
    const report = request.type === "models" ? undefined : await runAccountCommand(request, this.env, channel);
    // The extension reads the models from their cache, so that has to be filled before it hears the news.
    if (request.type === "models" || request.type === "login") await engine.cursor.models({ signal: channel.signal });
    if (report) await channel.send({ type: "notice", text: report });
    return { type: "done" };
  }

  release(session: string): void {
    this.#turns.release(session);
    this.#bridge?.abandon(session);
  }

  async close(): Promise<void> {
    await this.#bridge?.close();
  }

  /** Without the user's trust, the turn goes on to the error that names the file. */
  async #offerTrust({ cwd, builtIns }: HostSetup, channel: ReplyChannel): Promise<void> {
    const hooks = builtIns && builtIns.approve !== "all" && (await untrustedHooks(this.env, cwd));
    if (hooks && (await askForTrust(hooks.project, hooks.files, channel))) await rememberTrust(this.env, hooks.project);
  }
}
