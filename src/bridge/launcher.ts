import type { Cursor, Session, SessionRef } from "../cursor/session.ts";
import { Connection, toolsUnavailable } from "./connection.ts";
import { EndpointServer } from "./endpoint-server.ts";
import { Endpoint } from "./endpoint.ts";
import type { Launch } from "./inquiry.ts";
import type { BridgeLimits } from "./limits.ts";
import type { Seat } from "./pool.ts";

/** Starts Cursor sessions, each with an MCP endpoint of its own. */
export class Launcher {
  readonly #server = new EndpointServer();

  constructor(
    private readonly cursor: Cursor,
    private readonly limits: BridgeLimits,
  ) {}

  /** Takes over the seat, and leaves it if the session does not open. */
  async open({ tools, ...launch }: Launch, seat: Seat, signal: AbortSignal, resume?: SessionRef): Promise<Connection> {
    const endpoint = new Endpoint();
    // A build may list them as the session opens.
    endpoint.tools = tools;
    let session: Session | undefined;
    const close = async (): Promise<void> => {
      await session?.close();
      this.#server.remove(endpoint);
      seat.leave();
    };
    try {
      const mcpServers = launch.policy.trustedServer ? [this.#server.add(endpoint)] : [];
      session = await this.cursor.open({ ...launch, mcpServers, resume, signal });
      // The print backend starts no process before the prompt.
      if (mcpServers.length > 0 && session.ref.backend === "acp") await this.#awaitGreeting(endpoint);
      return new Connection(session, endpoint, seat, close);
    } catch (error) {
      await close();
      if (session && !resume) await this.cursor.forget(session.ref);
      throw error;
    }
  }

  close(): Promise<void> {
    return this.#server.close();
  }

  async #awaitGreeting(endpoint: Endpoint): Promise<void> {
    const { promise: overdue, reject } = Promise.withResolvers<never>();
    const timer = setTimeout(
      () => reject(toolsUnavailable("never contacted cursorx's MCP server")),
      this.limits.greetingMs,
    );
    await Promise.race([endpoint.greeted, overdue]);
    clearTimeout(timer);
  }
}
