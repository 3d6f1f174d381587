import type { ClosingReply, Dialog, ShimReply, ShimRequest } from "../protocol.ts";
import type { PiContext } from "./pi-api.ts";
import type { ShimListener, ShimProcess } from "./shim-process.ts";

/** Makes requests of the shim, and brings the dialogs and notices among its replies to the user. */
export class ShimConnection {
  /** From Pi's latest event. A provider is given no context of its own. */
  context: PiContext | undefined;

  constructor(readonly shim: ShimProcess) {}

  async request(
    request: ShimRequest,
    signal?: AbortSignal,
    onReply?: (reply: ShimReply) => void,
  ): Promise<ClosingReply> {
    const over = new AbortController();
    const listener: ShimListener = {
      onReply: (reply) => (reply.type === "notice" ? this.tell(reply.text, "info") : onReply?.(reply)),
      onDialog: (dialog) => this.#ask(dialog, over.signal),
    };
    try {
      return await this.shim.request(request, listener, signal);
    } catch (error) {
      return { type: "error", message: `Cannot reach cursorx: ${String(error)}` };
    } finally {
      over.abort();
    }
  }

  /** Ends a turn that waits at a card, or for the results of Pi's tools. */
  release(): void {
    if (this.context) this.shim.release(this.context.sessionManager.getSessionId());
  }

  tell(text: string, level: "info" | "error"): void {
    if (this.context?.hasUI) this.context.ui.notify(text, level);
    else process.stderr.write(`${text}\n`);
  }

  async #ask({ title, options }: Dialog, signal: AbortSignal): Promise<string | undefined> {
    if (this.context?.hasUI) {
      const { ui } = this.context;
      const choice = await (options ? ui.select(title, options, { signal }) : ui.input(title, "", { signal }));
      // Pi gives Esc to the dialog, but the user means what it means everywhere else.
      if (choice === undefined && !signal.aborted) this.context?.abort();
      return choice;
    }
    this.tell(`${title}\nThere is nobody to ask, so Cursor goes without. The approve setting decides this.`, "info");
    return undefined;
  }
}
