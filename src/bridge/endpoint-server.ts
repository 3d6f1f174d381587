import { SERVER_NAME } from "../cursor/prompts.ts";
import type { McpServer } from "../cursor/session.ts";
import type { Endpoint } from "./endpoint.ts";

const MAX_BODY_BYTES = 64 * 1024 * 1024;

/** Serves every endpoint on one loopback port. Its secret alone says which one a request is for. */
export class EndpointServer {
  readonly #endpoints = new Map<string, Endpoint>();
  #server: Bun.Server<undefined> | undefined;

  /** Returns the entry by which Cursor reaches the endpoint. */
  add(endpoint: Endpoint): McpServer & { url: string } {
    const authorization = `Bearer ${crypto.getRandomValues(new Uint8Array(32)).toHex()}`;
    this.#endpoints.set(authorization, endpoint);
    this.#server ??= Bun.serve({
      hostname: "127.0.0.1",
      port: 0,
      idleTimeout: 0,
      maxRequestBodySize: MAX_BODY_BYTES,
      fetch: (request) => this.#route(request),
    });
    return { name: SERVER_NAME, url: `${this.#server.url.origin}/mcp`, headers: { Authorization: authorization } };
  }

  remove(endpoint: Endpoint): void {
    for (const [authorization, served] of this.#endpoints) {
      if (served === endpoint) this.#endpoints.delete(authorization);
    }
  }

  async close(): Promise<void> {
    await this.#server?.stop(true);
    this.#server = undefined;
  }

  #route(request: Request): Response | Promise<Response> {
    const endpoint = this.#endpoints.get(request.headers.get("authorization") ?? "");
    // Not 401, which would send an MCP client looking for an OAuth server.
    if (!endpoint || request.headers.has("origin")) return new Response(null, { status: 403 });
    return endpoint.respond(request);
  }
}
