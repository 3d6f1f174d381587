import { CursorxError } from "../core/errors.ts";
import { printable } from "../core/printable.ts";
import { VERSION } from "../core/version.ts";
import type { Credentials, Cursor } from "../cursor/session.ts";
import { chat, type ChatOptions, SESSION_HEADER } from "./chat.ts";
import { admit, refuseBrowsers } from "./door.ts";
import { errorResponse } from "./openai/errors.ts";
import { modelList } from "./openai/models.ts";
import { badField, Refusal } from "./refusal.ts";
import type { Reply } from "./reply.ts";

export interface RouteOptions extends ChatOptions {
  cursor: Pick<Cursor, "models">;
  token: string;
  /** Gets one line for each request, when it is over. The line holds no header, query or body. */
  log?: (line: string) => void;
}

interface Served {
  response: Response;
  reply?: Reply;
  error?: CursorxError;
}

type Route = (request: Request, credentials: Credentials | undefined, options: RouteOptions) => Promise<Served>;

const ROUTES: Record<string, Route> = {
  "POST /v1/chat/completions": chat,

  "GET /v1/models": async ({ signal }, credentials, { cursor }) => {
    const { models, error } = await cursor.models({ credentials, signal });
    return { response: Response.json(modelList(models)), error };
  },

  // The last two serve the OpenCode plugin.
  "GET /cursorx/models": async ({ url, signal }, credentials, { cursor }) => {
    const discover = new URL(url).searchParams.has("refresh") ? "always" : undefined;
    return { response: Response.json(await cursor.models({ credentials, discover, signal })) };
  },

  "POST /cursorx/abandon": async ({ headers }, _credentials, { bridge }) => {
    const session = headers.get(SESSION_HEADER);
    if (!session) throw badField(SESSION_HEADER, "is missing");
    bridge.abandon(session);
    return { response: new Response(null, { status: 204 }) };
  },
};

/** The whole proxy, as a function from a request to its response. It never rejects. */
export async function respond(request: Request, options: RouteOptions): Promise<Response> {
  const began = performance.now();
  // Without a usable Host header, the URL is only a path.
  const route = `${request.method} ${URL.parse(request.url, "http://localhost")?.pathname}`;
  const { response, reply, error } = await serve(route, request, options).catch((thrown: unknown): Served => {
    const error = CursorxError.from(thrown);
    return { response: errorResponse(error, request.headers), error };
  });

  const { log } = options;
  if (log) {
    void Promise.resolve(reply?.ended ?? error).then((failure) => {
      const seconds = `${((performance.now() - began) / 1000).toFixed(1)}s`;
      const fields = [route, response.status, reply?.model, seconds, failure && `${failure.code}: ${failure.message}`];
      log(printable(fields.filter(Boolean).join(" ")).replace(/\s+/g, " "));
    });
  }
  return response;
}

async function serve(route: string, request: Request, options: RouteOptions): Promise<Served> {
  refuseBrowsers(request.headers);
  if (route === "GET /health") return { response: Response.json({ status: "ok", version: VERSION }) };
  const credentials = admit(request.headers, options.token);
  const handle = ROUTES[route];
  if (handle) return handle(request, credentials, options);
  throw new Refusal(404, `There is no ${route}. cursorx serves POST /v1/chat/completions and GET /v1/models.`);
}
