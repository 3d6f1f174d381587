import type { Dialog, Reply } from "./protocol.ts";

/** The way back to the extension while one request is being answered. */
export interface Exchange {
  /** Aborted when Pi cancels the request or goes away. */
  readonly signal: AbortSignal;
  /** Resolves once there is room for more, so a Pi that lags slows Cursor down. */
  send(reply: Reply): Promise<void>;
  /** Resolves to the user's choice, or to `undefined` when there is none. */
  ask(dialog: Dialog): Promise<string | undefined>;
}
