import { CARD_TOOL, type Reply, type Request } from "../protocol.ts";
import type { Connection } from "./connection.ts";
import { MessageStream } from "./message-stream.ts";
import type { StreamContext, StreamModel, StreamOptions } from "./pi-api.ts";

/** Pi offers no model of a provider without a key. This one stands for whatever login the Cursor CLI has. */
export const NO_KEY = "cursorx-uses-the-cli-login";

export type Stream = (model: StreamModel, context: StreamContext, options?: StreamOptions) => MessageStream;

export function createStream(connection: Connection): Stream {
  /** The cards at which the shim holds a turn. */
  const held = new Set<string>();

  function requestOf(model: StreamModel, context: StreamContext, options: StreamOptions): Request {
    const card = context.messages.findLast(({ role }) => role !== "system")?.toolCallId;
    if (card && held.delete(card)) return { type: "resume", card };
    return {
      type: "turn",
      cwd: connection.context?.cwd ?? process.cwd(),
      // Pi 1.10 makes up a session for each summary, and marks it in this way.
      session: options.cacheRetention === "none" ? undefined : options.sessionId,
      model: model.id,
      effort: model.reasoning ? (options.reasoning ?? "none") : undefined,
      apiKey: (options.apiKey !== NO_KEY && options.apiKey) || undefined,
      context,
    };
  }

  return (model, context, options = {}) => {
    const stream = new MessageStream(model);
    const onReply = (reply: Reply): void => {
      if (reply.type === "text" || reply.type === "thinking") stream.append(reply.type, reply.text);
      else if (reply.type === "plan") stream.addPlan(reply.text);
      else if (reply.type === "call") {
        if (reply.call.name === CARD_TOOL) held.add(reply.call.id);
        stream.addCall(reply.call);
      }
    };
    void connection.request(requestOf(model, context, options), options.signal, onReply).then((closing) => {
      if (closing.type === "done") stream.finish(closing.usage);
      else stream.fail(options.signal?.aborted ? "aborted" : "error", closing.message);
    });
    return stream;
  };
}
