import type { TurnFeed } from "../turn-feed.ts";

const STANDING = {
  noAcp: "This Cursor CLI has no ACP, so cursorx uses its print mode, which is slower. Run `cursor-agent update`.",
  nobodyToAsk:
    "Print mode cannot ask for permission, so Cursor rejected a call. Set `approve` to `all`, add an allow rule in Cursor, or use the acp backend.",
  hostCallRejected:
    "Cursor rejected a call of the host's tools, although they are allowed. Run `cursorx doctor --live`.",
  builtInsKept: "This Cursor CLI cannot remove its built-in tools, so only deny rules fence them.",
};

/** What a session has to tell its user. It waits for Cursor's output, so that a failure at the start can be retried. */
export class Notices {
  readonly #waiting: string[] = [];
  readonly #told = new Set<keyof typeof STANDING>();

  add(text: string): void {
    this.#waiting.push(text);
  }

  once(name: keyof typeof STANDING): void {
    if (!this.#told.has(name)) this.add(STANDING[name]);
    this.#told.add(name);
  }

  deliverTo(feed: TurnFeed): void {
    for (const text of this.#waiting.splice(0)) feed.notice(text);
  }
}
