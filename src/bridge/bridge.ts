import { CursorxError } from "../core/errors.ts";
import type { Turn } from "../core/events.ts";
import type { Env } from "../core/folders.ts";
import type { Cursor } from "../cursor/session.ts";
import type { ChatRequest } from "./request.ts";

export interface BridgeOptions {
  cursor: Cursor;
  env: Env;
  maxAgents: number;
  idleMinutes: number;
}

/** Presents Cursor, a stateful agent, as the stateless model that hosts expect. */
export class Bridge {
  constructor(readonly options: BridgeOptions) {}

  /**
   * Answers one request. A good reply ends in `usage` and then `done`; with `tool_calls`, its
   * `host_call` events come just before those two. An abort cancels Cursor's turn.
   */
  respond(_request: ChatRequest, _signal?: AbortSignal): Turn {
    throw new CursorxError("failed", "The bridge is not built yet.");
  }

  /** Tells the bridge that the host will send no results for the calls that this session has open. */
  abandon(_hostSession: string): void {}

  /** Ends every process and the MCP endpoint. */
  async close(): Promise<void> {}
}
