/** The MCP server that one Cursor session sees: the least of the protocol that offers tools and takes calls. */
import * as v from "valibot";
import type { ImagePart } from "../core/content.ts";
import { hexDigest } from "../core/digest.ts";
import type { HostTool } from "../core/message.ts";
import { VERSION } from "../core/version.ts";
import { listedName, noSuchTool, REFUSED, SERVER_INSTRUCTIONS, SERVER_NAME } from "../cursor/prompts.ts";
import type { McpServer } from "../cursor/session.ts";
import { isObject, type JsonObject, parseObject } from "../wire/json.ts";
import { serve } from "../wire/runtime.ts";

export interface CallResult {
  text: string;
  /** Only `doctor` sends any, to learn whether the model sees them. */
  images?: ImagePart[];
  isError?: boolean;
}

export interface CallTaker {
  /** `givenUp` aborts when Cursor no longer waits for this call. */
  take(name: string, input: JsonObject, givenUp: AbortSignal): Promise<CallResult>;
}

const MAX_BODY_BYTES = 64 * 1024 * 1024;
/** From this revision on there is no `initialize`: each request names its revision, and each result its type. */
const STATELESS = "2026-07-28";
const NEGOTIATED = ["2025-11-25", "2025-06-18", "2025-03-26"];
const REVISIONS = [STATELESS, ...NEGOTIATED];
const SERVER_INFO = { name: SERVER_NAME, version: VERSION };
const ABOUT = { capabilities: { tools: {} }, instructions: SERVER_INSTRUCTIONS };
const UNCACHED = { ttlMs: 0, cacheScope: "private" };

/** Passes an object on as it is: a copy by valibot would drop keys such as `constructor`. */
const AnyObject = v.custom<JsonObject>(isObject);
const McpMessage = v.object({
  id: v.optional(v.union([v.string(), v.number()])),
  method: v.string(),
  params: v.optional(AnyObject, {}),
});
type McpMessage = v.InferOutput<typeof McpMessage>;
const CallParams = v.object({ name: v.string(), arguments: v.nullish(AnyObject, {}) });

type McpError = { code: number; message: string; data?: object };
type McpOutcome = { result: object } | { error: McpError };

/** One session's MCP server, on a loopback port and behind a secret of its own. */
export class McpEndpoint {
  /** Unset until the first prompt. */
  taker: CallTaker | undefined;
  listed = false;
  readonly #greeting = Promise.withResolvers<void>();
  readonly #authorization = `Bearer ${Buffer.from(crypto.getRandomValues(new Uint8Array(32))).toString("hex")}`;
  /** The calls that await their answer, by request id. */
  readonly #open = new Map<unknown, AbortController>();
  #server: Awaited<ReturnType<typeof serve>> | undefined;

  constructor(public tools: readonly HostTool[]) {}

  /** Resolves at the client's first request. */
  get greeted(): Promise<void> {
    return this.#greeting.promise;
  }

  /** Starts the server, and returns the entry by which Cursor reaches it. */
  async listen(): Promise<McpServer & { url: string }> {
    this.#server = await serve((request) => this.#respond(request), { maxBodyBytes: MAX_BODY_BYTES });
    return { name: SERVER_NAME, url: `${this.#server.origin}/mcp`, headers: { Authorization: this.#authorization } };
  }

  async close(): Promise<void> {
    await this.#server?.close();
  }

  async #respond(request: Request): Promise<Response> {
    const { headers } = request;
    const admitted = hexDigest(headers.get("authorization") ?? "") === hexDigest(this.#authorization);
    // A 401 would send an MCP client looking for an OAuth server.
    if (!admitted || headers.has("origin")) return new Response(null, { status: 403 });
    if (request.method !== "POST") return new Response(null, { status: 405, headers: { allow: "POST" } });
    // A body that was cut off is refused below, like any other that is no message.
    const parsed = v.safeParse(McpMessage, parseObject(await request.text().catch(() => "")));
    const id = parsed.success ? parsed.output.id : undefined;
    const reply = (outcome: McpOutcome, status = 200): Response =>
      Response.json({ jsonrpc: "2.0", id: id ?? null, ...outcome }, { status });
    if (!parsed.success)
      return reply({ error: { code: -32600, message: "The body must be one JSON-RPC request or notification." } }, 400);

    const message = parsed.output;
    const error = headerFault(message, headers);
    if (error) return reply({ error }, 400);
    if (id === undefined) {
      if (message.method === "notifications/cancelled") this.#open.get(message.params.requestId)?.abort();
      return new Response(null, { status: 202 });
    }
    this.#greeting.resolve();
    const stateless = headers.get("mcp-protocol-version") === STATELESS;
    const outcome = await this.#answer(message, stateless, request.signal);
    if (!stateless) return reply(outcome);
    if ("error" in outcome) return reply(outcome, outcome.error.code === -32601 ? 404 : 200);
    return reply({
      result: {
        ...outcome.result,
        resultType: "complete",
        _meta: { "io.modelcontextprotocol/serverInfo": SERVER_INFO },
      },
    });
  }

  async #answer({ id, method, params }: McpMessage, stateless: boolean, hangUp: AbortSignal): Promise<McpOutcome> {
    switch (method) {
      case "initialize": {
        const protocolVersion = NEGOTIATED.find((revision) => revision === params.protocolVersion) ?? NEGOTIATED[0];
        return { result: { protocolVersion, serverInfo: SERVER_INFO, ...ABOUT } };
      }
      case "server/discover":
        return { result: { supportedVersions: REVISIONS, ...ABOUT, ...UNCACHED } };
      case "ping":
        return { result: {} };
      case "tools/list":
        this.listed = true;
        return { result: { tools: listTools(this.tools), ...(stateless && UNCACHED) } };
      case "tools/call": {
        const call = v.safeParse(CallParams, params);
        if (!call.success)
          return { error: { code: -32602, message: "A call needs a name and an object of arguments." } };
        const { text, images = [], isError = false } = await this.#call(id, call.output, hangUp);
        return { result: { content: [{ type: "text", text }, ...images], isError } };
      }
      default:
        return { error: { code: -32601, message: "Method not found" } };
    }
  }

  async #call(id: unknown, call: v.InferOutput<typeof CallParams>, hangUp: AbortSignal): Promise<CallResult> {
    const tool = toolCalled(call.name, this.tools);
    if (!tool) return { text: noSuchTool(call.name, this.tools), isError: true };
    if (!this.taker) return { text: REFUSED, isError: true };
    const cancel = new AbortController();
    this.#open.set(id, cancel);
    try {
      return await this.taker.take(tool.name, call.arguments, AbortSignal.any([hangUp, cancel.signal]));
    } finally {
      this.#open.delete(id);
    }
  }
}

/** A revision that we do not speak, or a header that contradicts the body. */
function headerFault({ method, params }: McpMessage, headers: Headers): McpError | undefined {
  const revision = headers.get("mcp-protocol-version");
  const claimed = isObject(params._meta) ? params._meta["io.modelcontextprotocol/protocolVersion"] : undefined;
  // `initialize` negotiates its revision in the body.
  if (revision !== null && !REVISIONS.includes(revision) && method !== "initialize") {
    return {
      code: -32022,
      message: "Unsupported protocol version",
      data: { supported: REVISIONS, requested: revision },
    };
  }
  const name = headers
    .get("mcp-name")
    ?.replace(/^=\?base64\?(.*)\?=$/, (_all, data: string) => Buffer.from(data, "base64").toString());
  const agrees =
    (claimed ?? revision) === revision &&
    (headers.get("mcp-method") ?? method) === method &&
    (name ?? params.name) === params.name;
  return agrees ? undefined : { code: -32020, message: "An MCP header does not match the body." };
}

/** The tool that the model means, although it may use the name that it knows from another host. */
function toolCalled(name: string, tools: readonly HostTool[]): HostTool | undefined {
  const aliases =
    name === "bash" || name === "shell" ? ["bash", "shell"] : [name.replace(/^mcp__(.+?)__(.+)$/, "$1_$2")];
  return [name, ...aliases]
    .map((alias) => tools.find((tool) => tool.name === alias || listedName(tool.name) === alias))
    .find(Boolean);
}

/** MCP clients drop the whole list over one tool that is not in their form, so each is put in that form. */
function listTools(tools: readonly HostTool[]): object[] {
  const list = new Map<string, object>();
  for (const { name: given, description, parameters } of tools) {
    const name = listedName(given);
    if (!list.has(name)) list.set(name, { name, description, inputSchema: toInputSchema(parameters) });
  }
  return [...list.values()];
}

function toInputSchema(given: JsonObject): JsonObject {
  // This mark was meant for the tool's own server. A client would copy arguments into headers, or drop the tool over it.
  const unmarked = (key: string, value: unknown): unknown =>
    key === "x-mcp-header" && !isObject(value) ? undefined : value;
  const parameters = JSON.parse(JSON.stringify(given, unmarked)) as JsonObject;
  const { $schema, properties, required } = parameters;
  const spelledOut = ([name, schema]: [string, unknown]): [string, JsonObject] => [
    name,
    isObject(schema) ? schema : schema === false ? { not: {} } : {},
  ];
  return {
    ...parameters,
    $schema: typeof $schema === "string" ? $schema : undefined,
    type: "object",
    properties: isObject(properties) ? Object.fromEntries(Object.entries(properties).map(spelledOut)) : undefined,
    required: Array.isArray(required) ? [...new Set(required.filter((name) => typeof name === "string"))] : undefined,
  };
}
