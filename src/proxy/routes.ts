import { tokensOfRequest } from "../bridge/usage.ts";
import { CursorxError } from "../core/errors.ts";
import { oneLine } from "../core/printable.ts";
import { VERSION } from "../core/version.ts";
import type { Engine } from "../engine/engine.ts";
import { authenticate, chooseWorkspace, percentDecoded, refuseBrowsers } from "./access.ts";
import { CHAT } from "./dialects/chat.ts";
import type { Dialect } from "./dialects/dialect.ts";
import { ItemStore } from "./dialects/item-store.ts";
import type { Omission } from "./dialects/leniency.ts";
import { MESSAGES } from "./dialects/messages.ts";
import { COMPACT, RESPONSES } from "./dialects/responses.ts";
import { badField, Refusal } from "./failure.ts";
import { type AdmittedRequest, conversationId, handle, type HandlerOptions, parse, SESSION_HEADER } from "./handler.ts";
import { ANY_CLIENT, LANGCHAIN } from "./hosts/any-client.ts";
import { CLAUDE_CODE } from "./hosts/claude-code.ts";
import { CODEX } from "./hosts/codex.ts";
import { COPILOT } from "./hosts/copilot.ts";
import { OPENCODE, OPENCODE_1 } from "./hosts/opencode.ts";
import { findChoice, modelEntry, modelList, withoutProvider } from "./models.ts";
import { describeOmissions, OmissionNotices } from "./notices.ts";
import type { TurnReader } from "./turn-reader.ts";
import { errorResponse } from "./writer.ts";

export interface RouteOptions extends HandlerOptions {
  token: string;
  /** Journals the requests that are refused. */
  engine: Pick<Engine, "refused">;
  /** Gets one line for each request, when it is over. The line holds no header, query or body. */
  log?: (line: string) => void;
}

interface Served {
  response: Response;
  turn?: TurnReader;
  omissions?: Omission[];
  error?: CursorxError;
}

/** A request whose token has yet to be checked. */
type IncomingRequest = Omit<AdmittedRequest, "credentials">;

const HOSTS = [OPENCODE_1, OPENCODE, CODEX, CLAUDE_CODE, COPILOT, LANGCHAIN];

/** Some clients add `/v1` to the base URL and some do not, so a path may have it any number of times. */
const VERSION_PREFIX = /^(?:\/v1(?=\/))+/;

const SERVED =
  "cursorx serves OpenAI's Chat Completions (POST /v1/chat/completions) and Responses (/v1/responses), Anthropic's Messages (/v1/messages), and GET /v1/models.";

/** Other APIs' clients may send the token in a place of their own, so they are refused before it is checked. */
const OTHER_APIS: [route: RegExp, name: string][] = [
  [/\/v1(?:alpha|beta)|:(?:\w*[cC]ontents?|countTokens)$/, "Gemini's API"],
  [/\/api\/(?:chat|generate|tags|show|embed|version|ps)$/, "Ollama's API"],
  [/\/openai\/deployments\//, "Azure's form of OpenAI's API"],
  [/\/model\/.+\/(?:converse|invoke)[\w-]*$/, "Bedrock's API"],
  [/\/embeddings$/, "The embeddings API"],
  [/^(?:\/v1)*\/completions$/, "The legacy Completions API"],
  [/^(?:\/v1)*\/(?:images|audio)\//, "The API for images and audio"],
];

/** Anyone can send a request without the token, so equal refusals of those share a row for this long. */
const STRANGER_ROW_MS = 60_000;

const ROUTES: Record<string, (admitted: AdmittedRequest, options: RouteOptions) => Promise<Served>> = {
  "POST /chat/completions": handle,
  "POST /responses": handle,
  "POST /responses/compact": handle,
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
    const id = percentDecoded(readPath(request).replace(/^.*?\/models\//, ""), "id");
    const { models, error } = await cursor.models({ credentials, signal: request.signal });
    return { response: Response.json(modelEntry(findChoice(withoutProvider(id), models))), error };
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
    const setup = { host: OPENCODE.name, cwd: chooseWorkspace(headers, undefined, cwd), credentials, model, builtIns };
    bridge.warm(setup, { offersTools: true });
    return { response: new Response(null, { status: 204 }) };
  },
};

/** The whole proxy, as a function from a request to its response. That function never rejects. */
export function router(options: RouteOptions): (request: Request) => Promise<Response> {
  const items = new ItemStore();
  const notices = new OmissionNotices();
  const journalRefusal = refusalJournal(options);
  return async (request) => {
    const began = performance.now();
    const path = readPath(request)
      .replace(VERSION_PREFIX, "")
      .replace(/^\/models\/.+/, "/models/:id");
    const host = HOSTS.find((known) => known.recognises(request)) ?? ANY_CLIENT;
    const dialect = chooseDialect(path, request.headers);
    const incoming = { request, host, dialect, items, notices };
    const route = `${request.method} ${path}`;
    const served = await serve(route, incoming, options).catch((thrown): Served => {
      const error = CursorxError.from(thrown);
      // Clients probe with other methods, and go on whatever the answer.
      if (request.method === "POST") journalRefusal(error, incoming);
      return { response: errorResponse(error, incoming), error };
    });
    if (options.log) void describeExchange(request, served, began).then(options.log);
    return served.response;
  };
}

async function serve(route: string, incoming: IncomingRequest, options: RouteOptions): Promise<Served> {
  const { request } = incoming;
  refuseBrowsers(request.headers);
  if (route === "GET /health") return { response: Response.json({ status: "ok", version: VERSION }) };
  const otherApi = OTHER_APIS.find(([pattern]) => pattern.test(readPath(request)))?.[1];
  if (otherApi) throw new Refusal(404, `${otherApi} is not served. ${SERVED}`);
  const credentials = authenticate(request.headers, options.token);
  const served = ROUTES[route]?.({ ...incoming, credentials }, options);
  if (served) return served;
  throw new Refusal(404, `There is no ${request.method} ${readPath(request)}. ${SERVED}`);
}

function refusalJournal({ engine, cwd = "" }: RouteOptions): (error: CursorxError, incoming: IncomingRequest) => void {
  const strangers = new Set<string>();
  return (error, { request, host }) => {
    if (error instanceof Refusal && [401, 403, 404].includes(error.status)) {
      if (strangers.has(error.message)) return;
      strangers.add(error.message);
      setTimeout(() => strangers.delete(error.message), STRANGER_ROW_MS).unref();
    }
    const conversation = conversationId(request.headers, host)?.slice(0, 200) ?? "";
    engine.refused({ host: host.name, cwd, conversation, model: "unknown", purpose: "user" }, error);
  };
}

/** Without a usable Host header, the URL is only a path. */
function readPath({ url }: Request): string {
  return URL.parse(url, "http://localhost")?.pathname ?? "";
}

function chooseDialect(path: string, headers: Headers): Dialect {
  if (path === "/chat/completions") return CHAT;
  if (path === "/responses") return RESPONSES;
  if (path === "/responses/compact") return COMPACT;
  return path.startsWith("/messages") || headers.has("anthropic-version") ? MESSAGES : CHAT;
}

async function describeExchange(
  request: Request,
  { response, turn, omissions = [], error }: Served,
  began: number,
): Promise<string> {
  const route = `${request.method} ${readPath(request)}`;
  const failure = turn ? await turn.ended : error;
  const seconds = `${((performance.now() - began) / 1000).toFixed(1)}s`;
  const remark = failure ? `${failure.code}: ${failure.message}` : omissions.length > 0 && describeOmissions(omissions);
  const fields = [route, response.status, turn?.model, seconds, remark];
  return oneLine(fields.filter(Boolean).join(" "));
}
