import type { ModelTurn } from "../contract.ts";
import { type Message, messageReader, Peer, RpcError } from "../rpc.ts";
import { cleanups } from "./lifetime.ts";

/** Each ends the wait for one open call. */
const deadlines = new Set<(value: undefined) => void>();

export function timeOutCalls(): void {
  for (const expire of deadlines) expire(undefined);
}

export interface ServerEntry {
  name: string;
  url?: string;
  headers?: Record<string, string>;
  command?: string;
  args?: string[];
  env?: Record<string, string>;
}

export interface McpResult {
  content?: { type: string; text?: string; data?: string; mimeType?: string }[];
  isError?: boolean;
}

/** Each transport numbers its requests from 0. */
type Send = (method: string, params?: unknown) => Promise<unknown>;

const PROTOCOL = "2025-11-25";
const SENDS_PER_CALL = 3;

export class McpClient {
  #tools: Promise<ModelTurn["tools"]> | undefined;
  /** `initialize` had the id 0. */
  #lastId = 0;

  private constructor(
    readonly name: string,
    readonly instructions: string | undefined,
    private readonly send: Send,
  ) {}

  static async connect(server: ServerEntry): Promise<McpClient> {
    const send = server.url ? overHttp(server.url, server.headers) : overStdio(server);
    const greeting = await send("initialize", {
      protocolVersion: PROTOCOL,
      capabilities: { elicitation: { form: {} } },
      clientInfo: { name: "Cursor", version: "1.0.0" },
    });
    await send("notifications/initialized");
    return new McpClient(server.name, (greeting as { instructions?: string }).instructions, send);
  }

  /** Asks once, unless `afresh`. The list is empty if the server failed to give it. */
  tools(afresh = false): Promise<ModelTurn["tools"]> {
    if (afresh) this.#tools = undefined;
    return (this.#tools ??= this.#request("tools/list", {})
      .then((result) => (result as Pick<ModelTurn, "tools">).tools.map((tool) => ({ ...tool, server: this.name })))
      .catch(() => []));
  }

  /** The server hears of a time-out, but not of a cancelled turn. An answer that comes after either is lost. */
  async call(name: string, args: unknown, timeoutMs: number, signal: AbortSignal): Promise<McpResult> {
    for (let sent = 0; sent < SENDS_PER_CALL && !signal.aborted; sent++) {
      const timeout = Promise.withResolvers<undefined>();
      const timer = setTimeout(timeout.resolve, timeoutMs);
      deadlines.add(timeout.resolve);
      const answer = Promise.race([this.#request("tools/call", { name, arguments: args }), timeout.promise]);
      const requestId = this.#lastId;
      const result = await answer.finally(() => (clearTimeout(timer), deadlines.delete(timeout.resolve)));
      if (result) return result;
      await this.send("notifications/cancelled", {
        requestId,
        reason: "McpError: MCP error -32001: Request timed out",
      });
    }
    throw new RpcError(-32001, "Request timed out");
  }

  #request(method: string, params: unknown): Promise<unknown> {
    this.#lastId++;
    return this.send(method, params);
  }
}

function overHttp(url: string, declared: Record<string, string> = {}): Send {
  const headers = new Headers(declared);
  headers.set("content-type", "application/json");
  headers.set("accept", "application/json, text/event-stream");
  let nextId = 0;
  return async (method, params) => {
    const id = method.startsWith("notifications/") ? undefined : nextId++;
    const body = JSON.stringify({ method, params, jsonrpc: "2.0", id });
    const response = await fetch(url, { method: "POST", headers, body });
    const text = await response.text();
    if (!response.ok) throw new Error(`Error POSTing to endpoint (HTTP ${response.status}): ${text}`);
    const session = response.headers.get("mcp-session-id");
    if (session) headers.set("mcp-session-id", session);
    headers.set("mcp-protocol-version", PROTOCOL);
    // The greeting ends with a try for an event stream, which a server is free to refuse.
    if (method === "notifications/initialized") void fetch(url, { headers }).catch(() => {});
    if (id === undefined) return undefined;
    const streamed = response.headers.get("content-type")?.includes("text/event-stream");
    const bodies = streamed ? (text.match(/(?<=^data: ?)\{.*/gm) ?? []) : [text];
    const reply = bodies.map((json) => JSON.parse(json) as Message).find((message) => message.id === id);
    const error = reply?.error as RpcError | undefined;
    if (!reply?.result) throw new RpcError(error?.code ?? -32603, error?.message ?? "No reply");
    return reply.result;
  };
}

function overStdio({ command = "", args = [], env }: ServerEntry): Send {
  const { HOME, PATH } = process.env;
  const child = Bun.spawn([command, ...args], { env: { HOME, PATH, ...env }, stdin: "pipe", stderr: "ignore" });
  cleanups.add(() => child.kill());
  // A failed write means that the server has ended, which `closed` reports.
  const write = (line: string) => Promise.allSettled([child.stdin.write(line), child.stdin.flush()]);
  const peer = new Peer(write, () => ({}));
  const reader = new WritableStream({ write: messageReader((message) => peer.receive(message)) });
  const closed = child.stdout.pipeTo(reader).then(() => Promise.reject(new RpcError(-32000, "Connection closed")));
  return async (method, params) =>
    method.startsWith("notifications/")
      ? peer.notify(method, params)
      : Promise.race([peer.call(method, params), closed]);
}
