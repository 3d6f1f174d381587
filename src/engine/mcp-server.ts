/** The MCP server that one Cursor session sees: the least of the protocol that offers tools and takes calls. */
import { hash, randomBytes } from "node:crypto";
import { addAbortListener } from "node:events";
import * as v from "valibot";
import type { HostTool } from "../core/message.ts";
import { VERSION } from "../core/version.ts";
import { noSuchTool, REFUSED, SERVER_NAME } from "../cursor/prompts.ts";
import type { McpServer } from "../cursor/session.ts";
import { isObject, type JsonObject, parseObject } from "../wire/json.ts";

export interface CallResult {
  text: string;
  isError?: boolean;
}

export interface CallTaker {
  take(name: string, input: Record<string, unknown>): Promise<CallResult>;
  /** Cursor no longer waits for a call that was taken. */
  giveUp(): void;
}

const MAX_BODY_BYTES = 64 * 1024 * 1024;
const PROTOCOLS = ["2025-11-25", "2025-06-18", "2025-03-26"];

/** Passes an object on as it is: a copy by valibot would drop keys such as `constructor`. */
const AnyObject = v.custom<Record<string, unknown>>(isObject);
const RpcMessage = v.object({
  id: v.optional(v.union([v.string(), v.number()])),
  method: v.string(),
  params: v.optional(AnyObject, {}),
});
const CallParams = v.object({ name: v.string(), arguments: v.nullish(AnyObject, {}) });

type RpcOutcome = { result: object } | { error: { code: number; message: string } };

/** One session's MCP server, on a loopback port and behind a secret of its own. */
export class McpEndpoint {
  /** Unset until the first prompt. */
  taker: CallTaker | undefined;
  listed = false;
  readonly #greeting = Promise.withResolvers<void>();
  readonly #authorization = `Bearer ${randomBytes(32).toString("hex")}`;
  #server: Bun.Server<undefined> | undefined;

  constructor(public tools: readonly HostTool[]) {}

  get greeted(): Promise<void> {
    return this.#greeting.promise;
  }

  /** Returns the entry by which Cursor reaches it. */
  async listen(): Promise<McpServer & { url: string }> {
    const fetch = (request: Request): Promise<Response> => this.#respond(request);
    this.#server = Bun.serve({
      hostname: "127.0.0.1",
      port: 0,
      idleTimeout: 0,
      maxRequestBodySize: MAX_BODY_BYTES,
      fetch,
    });
    return {
      name: SERVER_NAME,
      url: `${this.#server.url.origin}/mcp`,
      headers: { Authorization: this.#authorization },
    };
  }

  async close(): Promise<void> {
    await this.#server?.stop(true);
  }

  async #respond(request: Request): Promise<Response> {
    const admitted = hash("sha256", request.headers.get("authorization") ?? "") === hash("sha256", this.#authorization);
    // Not 401, which would send an MCP client looking for an OAuth server.
    if (!admitted || request.headers.has("origin")) return new Response(null, { status: 403 });
    if (request.method !== "POST") return new Response(null, { status: 405, headers: { allow: "POST" } });
    // A body that was cut off is refused below, like any other that is no message.
    const message = v.safeParse(RpcMessage, parseObject(await request.text().catch(() => "")));
    if (!message.success) {
      const error = { code: -32600, message: "The body must be one JSON-RPC request or notification." };
      return Response.json({ jsonrpc: "2.0", id: null, error }, { status: 400 });
    }
    const { id, method, params } = message.output;
    if (id !== undefined)
      return Response.json({ jsonrpc: "2.0", id, ...(await this.#answer(method, params, request)) });
    if (method === "notifications/cancelled") this.taker?.giveUp();
    return new Response(null, { status: 202 });
  }

  async #answer(method: string, params: Record<string, unknown>, request: Request): Promise<RpcOutcome> {
    switch (method) {
      case "initialize": {
        this.#greeting.resolve();
        const protocolVersion = PROTOCOLS.find((version) => version === params.protocolVersion) ?? PROTOCOLS[0];
        const serverInfo = { name: SERVER_NAME, version: VERSION };
        return { result: { protocolVersion, capabilities: { tools: {} }, serverInfo } };
      }
      case "ping":
        return { result: {} };
      case "tools/list":
        this.listed = true;
        return { result: { tools: this.tools.map(describe) } };
      case "tools/call": {
        const call = v.safeParse(CallParams, params);
        if (!call.success)
          return { error: { code: -32602, message: "A call needs a name and an object of arguments." } };
        const { text, isError = false } = await this.#call(call.output.name, call.output.arguments, request.signal);
        return { result: { content: [{ type: "text", text }], isError } };
      }
      default:
        return { error: { code: -32601, message: "Method not found" } };
    }
  }

  async #call(name: string, input: Record<string, unknown>, signal: AbortSignal): Promise<CallResult> {
    const { taker, tools } = this;
    const tool = toolCalled(name, tools);
    if (!tool) return { text: noSuchTool(name, tools), isError: true };
    if (!taker) return { text: REFUSED, isError: true };
    using _ = addAbortListener(signal, () => taker.giveUp());
    return await taker.take(tool.name, input);
  }
}

/** The tool that the model means, although it may use the name that it knows from another host. */
function toolCalled(name: string, tools: readonly HostTool[]): HostTool | undefined {
  const aliases =
    name === "bash" || name === "shell" ? ["bash", "shell"] : [name.replace(/^mcp__(.+?)__(.+)$/, "$1_$2")];
  return [name, ...aliases].map((alias) => tools.find((tool) => tool.name === alias)).find(Boolean);
}

function describe({ name, description, parameters }: HostTool): object {
  return { name, description, inputSchema: inputSchemaOf(parameters) };
}

/** MCP clients drop the whole list over one schema whose top level is not in their form, so it is put in that form. */
function inputSchemaOf(parameters: JsonObject): JsonObject {
  const { properties, required } = parameters;
  const spelledOut = ([name, schema]: [string, unknown]): [string, JsonObject] => [
    name,
    isObject(schema) ? schema : schema === false ? { not: {} } : {},
  ];
  return {
    ...parameters,
    type: "object",
    properties: isObject(properties) ? Object.fromEntries(Object.entries(properties).map(spelledOut)) : undefined,
    required: Array.isArray(required) ? required : undefined,
  };
}
