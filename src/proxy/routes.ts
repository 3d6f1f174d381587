import { tokensOfRequest } from "../bridge/usage.ts";
import { CursorxError } from "../core/errors.ts";
import { oneLine } from "../core/printable.ts";
import { VERSION } from "../core/version.ts";
import { authenticate, percentDecoded, refuseBrowsers, workspaceOf } from "./access.ts";
import { CHAT } from "./dialects/chat.ts";
import type { Dialect } from "./dialects/dialect.ts";
import { ItemStore } from "./dialects/item-store.ts";
import { MESSAGES } from "./dialects/messages.ts";
import { RESPONSES } from "./dialects/responses.ts";
import { badField, failureHeaders, Refusal } from "./failure.ts";
import { type AdmittedRequest, handle, type HandlerOptions, parse, SESSION_HEADER } from "./handler.ts";
import { ANY_CLIENT, LANGCHAIN } from "./hosts/any-client.ts";
import { CLAUDE_CODE } from "./hosts/claude-code.ts";
import { CODEX } from "./hosts/codex.ts";
import { failureFor } from "./hosts/host.ts";
import { OPENCODE, OPENCODE_1 } from "./hosts/opencode.ts";
import { choiceNamed, modelEntry, modelList, withoutProvider } from "./models.ts";
import type { TurnReader } from "./turn-reader.ts";

export interface RouteOptions extends HandlerOptions {
  token: string;
  /** Gets one line for each request, when it is over. The line holds no header, query or body. */
  log?: (line: string) => void;
}

interface Served {
  response: Response;
  turn?: TurnReader;
  error?: CursorxError;
}

/** A request whose token has yet to be checked. */
type IncomingRequest = Omit<AdmittedRequest, "credentials">;

const HOSTS = [OPENCODE_1, OPENCODE, CODEX, CLAUDE_CODE, LANGCHAIN];

/** Some clients add `/v1` to the base URL and some do not, so a path may have it any number of times. */
const VERSION_PREFIX = /^(?:\/v1(?=\/))+/;

const ROUTES: Record<string, (admitted: AdmittedRequest, options: RouteOptions) => Promise<Served>> = {
  "POST /chat/completions": handle,
  "POST /responses": handle,
  "POST /messages": handle,

  "POST /messages/count_tokens": async (admitted) => {
    const { instructions, messages, tools } = await parse(admitted);
    const tokens = tokensOfRequest({ instructions: instructions.join("\n\n"), messages, tools });
    return { response: Response.json({ input_tokens: tokens }) };
  },

  "GET /models": async ({ request: { signal }, credentials, host }, { cursor }) => {
    const { models, error } = await cursor.models({ credentials, signal });
    return { response: Response.json({ ...modelList(models), ...host.catalogue?.(models) }), error };
  },

  "GET /models/:id": async ({ request, credentials }, { cursor }) => {
    const id = percentDecoded(pathOf(request).replace(/^.*?\/models\//, ""), "id");
    const { models, error } = await cursor.models({ credentials, signal: request.signal });
    return { response: Response.json(modelEntry(choiceNamed(withoutProvider(id), models))), error };
  },

  // The last three serve the OpenCode plugin.
  "GET /cursorx/models": async ({ request: { url, signal }, credentials }, { cursor }) => {
    const discover = new URL(url).searchParams.has("refresh") ? "always" : undefined;
    return { response: Response.json(await cursor.models({ credentials, discover, signal })) };
  },

  "POST /cursorx/abandon": async ({ request: { headers } }, { bridge }) => {
    const session = headers.get(SESSION_HEADER);
    if (!session) throw badField(SESSION_HEADER, "is missing");
    bridge.abandon(session);
    return { response: new Response(null, { status: 204 }) };
  },

  "POST /cursorx/warm": async ({ request: { url, headers }, credentials }, { bridge, settings, cwd }) => {
    const model = { id: withoutProvider(new URL(url).searchParams.get("model") || settings.model) };
    const builtIns = settings.tools === "cursor" ? { fenced: [], approve: settings.approve } : undefined;
    const setup = { host: OPENCODE.name, cwd: workspaceOf(headers, undefined, cwd), credentials, model, builtIns };
    bridge.warm(setup, { offersTools: true });
    return { response: new Response(null, { status: 204 }) };
  },
};

/** The whole proxy, as a function from a request to its response. That function never rejects. */
export function router(options: RouteOptions): (request: Request) => Promise<Response> {
  const items = new ItemStore();
  return async (request) => {
    const began = performance.now();
    const path = pathOf(request)
      .replace(VERSION_PREFIX, "")
      .replace(/^\/models\/.+/, "/models/:id");
    const host = HOSTS.find((known) => known.recognises(request)) ?? ANY_CLIENT;
    const dialect = dialectOf(path, request.headers);
    const incoming = { request, host, dialect, items };
    const route = `${request.method} ${path}`;
    const served = await serve(route, incoming, options).catch((thrown) => failed(thrown, incoming));
    if (options.log) void logLine(request, served, began).then(options.log);
    return served.response;
  };
}

async function serve(route: string, incoming: IncomingRequest, options: RouteOptions): Promise<Served> {
  const { request } = incoming;
  refuseBrowsers(request.headers);
  if (route === "GET /health") return { response: Response.json({ status: "ok", version: VERSION }) };
  const credentials = authenticate(request.headers, options.token);
  const served = ROUTES[route]?.({ ...incoming, credentials }, options);
  if (served) return served;
  const routes = "POST /v1/chat/completions, /v1/responses and /v1/messages, and GET /v1/models";
  throw new Refusal(404, `There is no ${request.method} ${pathOf(request)}. cursorx serves ${routes}.`);
}

function failed(thrown: unknown, { host, dialect }: IncomingRequest): Served {
  const error = CursorxError.from(thrown);
  const failure = failureFor(host, error, "status");
  const init = { status: failure.status, headers: failureHeaders(failure) };
  return { response: Response.json(dialect.errorBody(failure), init), error };
}

/** Without a usable Host header, the URL is only a path. */
function pathOf({ url }: Request): string {
  return URL.parse(url, "http://localhost")?.pathname ?? "";
}

function dialectOf(path: string, headers: Headers): Dialect {
  if (path === "/chat/completions") return CHAT;
  if (path === "/responses") return RESPONSES;
  return path.startsWith("/messages") || headers.has("anthropic-version") ? MESSAGES : CHAT;
}

async function logLine(request: Request, { response, turn, error }: Served, began: number): Promise<string> {
  const route = `${request.method} ${pathOf(request)}`;
  const failure = turn ? await turn.ended : error;
  const seconds = `${((performance.now() - began) / 1000).toFixed(1)}s`;
  const fields = [route, response.status, turn?.model, seconds, failure && `${failure.code}: ${failure.message}`];
  return oneLine(fields.filter(Boolean).join(" "));
}
