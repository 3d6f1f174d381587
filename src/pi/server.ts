/** The shim's end of the protocol: requests in, replies out, and nothing of what they mean. */
import { once } from "node:events";
import { CursorxError } from "../core/errors.ts";
import { findExcess } from "../wire/json-limits.ts";
import { INVALID_REQUEST, type RpcCall, RpcPeer } from "../wire/json-rpc.ts";
import { type JsonObject, parseObject } from "../wire/json.ts";
import { type LineWriter, MAX_LINE_BYTES, readLines } from "../wire/lines.ts";
import { wordForPi } from "./error-wording.ts";
import type { Dialog, ShimReply, ShimRequest } from "./protocol.ts";
import { otherVersion, readRequest } from "./requests.ts";

/** The way back to the extension while one request is being answered. */
export interface ReplyChannel {
  /** Aborted when Pi cancels the request or goes away. */
  readonly signal: AbortSignal;
  /** Resolves once there is room for more, so a Pi that lags slows Cursor down. */
  send(reply: ShimReply): Promise<void>;
  /** Resolves to the user's choice, or to `undefined` when there is none. */
  ask(dialog: Dialog): Promise<string | undefined>;
}

export interface ShimService {
  /** Resolves to the closing reply. What it throws becomes an `error`. */
  answer(request: ShimRequest, channel: ReplyChannel): Promise<ShimReply>;
  release(session: string): void;
}

/** Serves until the input ends or `stop` is aborted, and then cancels whatever is under way. */
export async function serveShim(
  service: ShimService,
  input: AsyncIterable<Uint8Array>,
  output: LineWriter,
  stop: AbortSignal,
): Promise<void> {
  const handler = {
    async request(method: string, params: JsonObject, call: RpcCall): Promise<ShimReply> {
      try {
        return await service.answer(readRequest(method, params), replyChannel(call));
      } catch (thrown) {
        return { type: "error", message: wordForPi(CursorxError.from(thrown)) };
      }
    },
    notification(method: string, { session }: JsonObject): void {
      if (method === "release" && typeof session === "string") service.release(session);
    },
  };
  const peer = new RpcPeer(output, handler, (line) => parseOrRefuse(line, output));
  try {
    await Promise.race([peer.read(readLines(input)), once(stop, "abort")]);
  } catch (cause) {
    if (CursorxError.from(cause).code !== "protocol") throw cause;
    const message = `Pi sent a request of over ${MAX_LINE_BYTES / 2 ** 20} MB.`;
    throw new CursorxError("protocol", message, { hint: "Start a new session.", cause });
  } finally {
    peer.fail(new Error("Pi has gone."));
  }
}

function replyChannel(call: RpcCall): ReplyChannel {
  return {
    signal: call.signal,
    send: async (reply) => (call.signal.aborted ? undefined : call.progress(reply)),
    async ask(dialog) {
      const choice = await call.ask(dialog);
      return typeof choice === "string" ? choice : undefined;
    },
  };
}

/**
 * Answers a line that is no JSON-RPC message with an error that every release's extension can read: those before
 * JSON-RPC look at `type` and `message`. Each writes its id near the start, so even an unparsed request gets a reply.
 */
function parseOrRefuse(line: string, output: LineWriter): JsonObject | undefined {
  const parsed = parseObject(line);
  if (parsed?.jsonrpc === "2.0") return parsed;
  const excess = parsed ? undefined : findExcess(line);
  const unreadable = excess ? `Pi's request ${excess}.` : "Pi sent a line that is not a JSON object.";
  const message = wordForPi(parsed ? otherVersion() : new CursorxError("usage", unreadable));
  const id = parsed?.id ?? Number(/^\{[^{]{0,20}"id":(\d{1,15}),/.exec(line)?.[1]);
  const error = { code: INVALID_REQUEST, message };
  void output.write(JSON.stringify({ jsonrpc: "2.0", id, error, type: "error", message }));
  return undefined;
}
