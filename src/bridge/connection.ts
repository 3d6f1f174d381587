import { CursorxError } from "../core/errors.ts";
import type { Session } from "../cursor/session.ts";
import type { Endpoint } from "./endpoint.ts";
import type { Inquiry } from "./inquiry.ts";
import type { Seat } from "./pool.ts";

/** A running Cursor session, with the MCP endpoint that it was given and its seat in the pool. */
export class Connection {
  /** The request that it was last prepared for. */
  #serving: Inquiry["digests"] | undefined;

  constructor(
    readonly session: Session,
    readonly endpoint: Endpoint,
    readonly seat: Seat,
    /** Ends the process, and frees the endpoint and the seat. */
    readonly close: () => Promise<void>,
  ) {}

  /** Whether a session that has had no prompt can become this request's. */
  canAdopt({ tools }: Inquiry): boolean {
    return this.session.alive && (!this.endpoint.listed || Bun.deepEquals(this.endpoint.tools, tools));
  }

  /** Whether it can take this request's prompt. Cursor lists the tools only once. */
  canPrompt({ digests }: Inquiry): boolean {
    return this.#runsAs(digests) && this.#serving?.tools === digests.tools;
  }

  /** Whether the running turn can go on under this request. A new description or schema can wait. */
  canContinue({ digests }: Inquiry): boolean {
    return (
      this.#runsAs(digests) && this.#serving?.toolNames === digests.toolNames && this.#serving.model === digests.model
    );
  }

  async prepare({ digests, tools, launch }: Inquiry): Promise<void> {
    this.endpoint.tools = tools;
    this.#serving = digests;
    await this.session.setModel(launch.model);
  }

  /** Has the next prompt go to a new process, with a new endpoint. */
  spoil(): void {
    this.#serving = undefined;
  }

  /** The failure of a turn that Cursor answered without knowing the host's tools. */
  unlistedTools(): CursorxError | undefined {
    if (this.endpoint.tools.length === 0 || this.endpoint.listed) return undefined;
    return toolsUnavailable("never asked cursorx's MCP server for its tools");
  }

  #runsAs(digests: Inquiry["digests"]): boolean {
    return this.session.alive && this.#serving?.process === digests.process;
  }
}

export function toolsUnavailable(cause: string): CursorxError {
  return new CursorxError("tools_unavailable", `The Cursor CLI ${cause}, so the model cannot use the host's tools.`, {
    hint: "Run `cursor-agent update`, then `cursorx doctor`. The other `backend` setting may work on this build.",
  });
}
