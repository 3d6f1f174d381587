/** Sends a turn to the client, streamed or plain. The headers wait while they can, so that a failure has a real status. */
import type { CursorxError } from "../core/errors.ts";
import { withTimeLimit } from "../core/time-limit.ts";
import type { Dialect, Encoder } from "./dialects/dialect.ts";
import { failureHeaders } from "./failure.ts";
import { type HostProfile, wordFailure } from "./hosts/host.ts";
import { cancellation, type TurnReader } from "./turn-reader.ts";

/** Node's `fetch`, OpenCode and Claude Code all give up on headers after 300 s. */
export const HEADERS_MS = 240_000;
/** How long the news that a request is queued may wait with the headers. */
export const NOTICE_MS = 2_000;
/** Well inside the silence that clients and relays put up with. */
export const KEEP_ALIVE_MS = 10_000;

const EVENT_STREAM = { "content-type": "text/event-stream; charset=utf-8", "cache-control": "no-cache" };

interface Recipient {
  dialect: Dialect;
  encoder: Encoder;
  host: HostProfile;
}

interface Piece {
  text: string;
  last: boolean;
}

interface BodySource {
  opening: string;
  keepAlive: () => string;
  next: () => Promise<Piece>;
}

export function errorResponse(error: CursorxError, { dialect, host }: Omit<Recipient, "encoder">): Response {
  const failure = wordFailure(host, error, "status");
  return Response.json(dialect.errorBody(failure), { status: failure.status, headers: failureHeaders(failure) });
}

export async function streamedResponse(turn: TurnReader, { dialect, encoder, host }: Recipient): Promise<Response> {
  let first = await withTimeLimit(turn.peek(), HEADERS_MS, () => undefined);
  while (first?.type === "notice") first = await withTimeLimit(turn.peek(), NOTICE_MS, () => undefined);
  if (first?.type === "error" && !host.failsInStream) {
    turn.close(first.error);
    return errorResponse(first.error, { dialect, host });
  }

  const next = async (): Promise<Piece> => {
    const event = await turn.next();
    if (event.type === "error") return { text: encoder.fail(wordFailure(host, event.error, "stream")), last: true };
    return { text: encoder.write(event), last: event.type === "done" };
  };
  const body = streamBody(turn, { opening: encoder.opening(turn.model), keepAlive: () => encoder.keepAlive(), next });
  return new Response(body, { headers: EVENT_STREAM });
}

/** A failure that comes after the headers were due is the body of a 200, and no JSON. */
export async function plainResponse(turn: TurnReader, { dialect, encoder, host }: Recipient): Promise<Response> {
  const encoding = encodeWhole(turn, encoder);
  const outcome = await withTimeLimit(encoding, HEADERS_MS, () => undefined);
  if (outcome?.error) return errorResponse(outcome.error, { dialect, host });
  if (outcome) return Response.json(encoder.whole());

  const next = async (): Promise<Piece> => {
    const { error } = await encoding;
    if (!error) return { text: JSON.stringify(encoder.whole()), last: true };
    // The vendors' own libraries return any JSON in a 200 as the answer.
    const failure = wordFailure(host, error, "status");
    const text = host.retriesBadJson ? JSON.stringify(dialect.errorBody(failure)) : `Error: ${failure.message}`;
    return { text, last: true };
  };
  // JSON may begin with any amount of white space.
  const body = streamBody(turn, { opening: " ", keepAlive: () => " ", next });
  return new Response(body, { headers: { "content-type": "application/json" } });
}

/** Writes the whole turn to the encoder, once it is known which model answers. */
async function encodeWhole(turn: TurnReader, encoder: Encoder): Promise<{ error?: CursorxError }> {
  while ((await turn.peek()).type === "notice");
  encoder.opening(turn.model);
  for (;;) {
    const event = await turn.next();
    if (event.type === "error") return event;
    encoder.write(event);
    if (event.type === "done") return {};
  }
}

/** Makes a body that is pulled, so that a slow client holds Cursor back and does not fill memory. */
function streamBody(turn: TurnReader, { opening, keepAlive, next }: BodySource): ReadableStream<string> {
  let timer: Timer | undefined;
  let cancelled = false;
  return new ReadableStream<string>({
    start(controller) {
      controller.enqueue(opening);
      timer = setInterval(() => {
        if (controller.desiredSize! > 0) controller.enqueue(keepAlive());
      }, KEEP_ALIVE_MS);
    },
    async pull(controller) {
      let piece = await next();
      while (!piece.text) piece = await next();
      if (cancelled) return;
      controller.enqueue(piece.text);
      if (!piece.last) return;
      clearInterval(timer);
      controller.close();
    },
    cancel() {
      cancelled = true;
      clearInterval(timer);
      turn.close(cancellation());
    },
  });
}
