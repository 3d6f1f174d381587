/**
 * The provider's URL in OpenCode 2. A hook points each request of a session at the proxy, but another plugin's
 * `generate.text` passes no hook. It arrives here, and starts the proxy if need be.
 */
import type { IncomingMessage, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { requestHeaders } from "./provider.ts";
import type { PluginService } from "./service.ts";

const PASSED_HEADERS = ["authorization", "content-type", "user-agent"];

/** The path of `baseURL` is the secret that lets a request in. */
export async function openRelay(
  directory: string,
  service: Pick<PluginService, "forward">,
): Promise<{ baseURL: string; close(): void }> {
  const base = `/${crypto.randomUUID()}/v1`;

  async function relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (!request.url?.startsWith(`${base}/`)) return void response.writeHead(404).end();
    const gone = new AbortController();
    response.on("close", () => gone.abort());
    const passed = Object.entries(request.headers).filter(([name]) => PASSED_HEADERS.includes(name));
    const headers = { ...Object.fromEntries(passed), ...requestHeaders(directory, "aside") } as Record<string, string>;
    const init = { method: "POST", headers, body: Buffer.concat(await Array.fromAsync(request)), signal: gone.signal };
    const answer = await service
      .forward(request.url.slice(base.length), init)
      .catch(({ message }: Error) => Response.json({ error: { message } }, { status: 422 }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    for await (const chunk of answer.body ?? []) response.write(chunk);
    response.end();
  }

  // Loaded here, to keep it out of OpenCode 1's start.
  const { createServer } = await import("node:http");
  const server = createServer((request, response) => void relay(request, response).catch(() => response.destroy()));
  await new Promise<void>((resolve, reject) => server.on("error", reject).listen(0, "127.0.0.1", resolve).unref());
  return {
    baseURL: `http://127.0.0.1:${(server.address() as AddressInfo).port}${base}`,
    close: () => server.close().closeAllConnections(),
  };
}
