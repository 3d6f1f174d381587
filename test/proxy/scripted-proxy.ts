import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import type { ChatRequest, HostSetup } from "../../src/bridge/request.ts";
import { CursorxError, type ErrorCode } from "../../src/core/errors.ts";
import type { Turn, TurnEvent } from "../../src/core/events.ts";
import { FALLBACK_MODELS } from "../../src/cursor/models/fallback.ts";
import type { ModelsOptions } from "../../src/cursor/session.ts";
import { type ProxyOptions, startProxy } from "../../src/proxy/server.ts";

export const TOKEN = "the-proxy-token";
export const HELLO = { model: "auto", messages: [{ role: "user" as const, content: "Hello" }] };
export const START: TurnEvent = {
  type: "start",
  model: { id: "composer-2.5-fast", family: "composer-2.5", fast: true, contextWindow: 200_000 },
};
export const DONE: TurnEvent = { type: "done", stopReason: "end_turn" };

export const say = (text: string): TurnEvent => ({ type: "text", text });
export const failure = (code: ErrorCode, retryable = false): TurnEvent => ({
  type: "error",
  error: new CursorxError(code, "It broke.", { hint: "Mend it.", retryable }),
});

type Script = TurnEvent[] | ((signal: AbortSignal) => Turn);

/** A real proxy on a free port, in front of a bridge that plays `script` for every request. */
export function scriptedProxy(script: Script = [START, DONE], options: Partial<ProxyOptions> = {}) {
  const requests: ChatRequest[] = [];
  const listings: (ModelsOptions | undefined)[] = [];
  const abandoned: string[] = [];
  const warmed: HostSetup[] = [];
  const refused: { host: string; message: string }[] = [];
  const logged: string[] = [];
  const proxy = startProxy({
    bridge: {
      respond(request, signal) {
        requests.push(request);
        return typeof script === "function" ? script(signal!) : play(script);
      },
      warm: (setup) => void warmed.push(setup),
      abandon: (session) => void abandoned.push(session),
    },
    engine: { refused: ({ host }, { message }) => void refused.push({ host, message }) },
    cursor: { models: async (asked) => (listings.push(asked), { models: FALLBACK_MODELS, source: "cache" }) },
    settings: { model: "the-default", titles: "local" },
    token: TOKEN,
    port: 0,
    cwd: import.meta.dir,
    log: (line) => logged.push(line),
    ...options,
  });
  const send = (path: string, init: Omit<RequestInit, "headers"> & { headers?: Record<string, string> } = {}) =>
    fetch(proxy.url + path, { ...init, headers: { authorization: `Bearer ${TOKEN}`, ...init.headers } });
  /** Posts `body` as it is if it is a string, and else as JSON. */
  const post = (path: string, body: unknown, headers: Record<string, string> = {}) =>
    send(path, { method: "POST", headers, body: typeof body === "string" ? body : JSON.stringify(body) });
  return {
    url: proxy.url,
    token: TOKEN,
    anthropic: new Anthropic({ baseURL: proxy.url, apiKey: TOKEN, maxRetries: 0 }),
    client: new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: TOKEN, maxRetries: 0 }),
    send,
    post,
    chat: (body: unknown, headers?: Record<string, string>) => post("/v1/chat/completions", body, headers),
    requests,
    listings,
    abandoned,
    warmed,
    refused,
    logged,
    [Symbol.asyncDispose]: () => proxy.close(),
  };
}

export async function failureOf(pending: Promise<Response>) {
  const response = await pending;
  const { error } = (await response.json()) as {
    error: { message: string; type: string; param: string | null; code: string };
  };
  return { status: response.status, ...error };
}

async function* play(events: TurnEvent[]): Turn {
  yield* events;
}
