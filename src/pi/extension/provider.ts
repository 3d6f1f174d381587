import { isDeepStrictEqual } from "node:util";
import { CARD_TOOL, type Reply, type Request } from "../protocol.ts";
import type { Connection } from "./connection.ts";
import { MessageStream } from "./message-stream.ts";
import type { ContextMessage, StreamContext, StreamModel, StreamOptions } from "./pi-api.ts";

/** Pi offers no model of a provider without a key. This one stands for whatever login the Cursor CLI has. */
export const NO_KEY = "cursorx-uses-the-cli-login";

export type Stream = (model: StreamModel, context: StreamContext, options?: StreamOptions) => MessageStream;

export function createStream(connection: Connection): Stream {
  /** The cards at which the shim holds a turn, each with the history that led to it. */
  const held = new Map<string, ContextMessage[]>();

  function cardToResume(history: ContextMessage[]): string | undefined {
    const at = history.findLastIndex(({ toolCallId }) => toolCallId);
    const card = history[at]?.toolCallId ?? "";
    const before = held.get(card);
    held.delete(card);
    return before && !isSteered(history, at, before) ? card : undefined;
  }

  function turnRequest(model: StreamModel, context: StreamContext, options: StreamOptions): Request {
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
    const history = context.messages.filter(({ role }) => role !== "system");
    const card = cardToResume(history);
    const request: Request = card ? { type: "resume", card } : turnRequest(model, context, options);
    const onReply = (reply: Reply): void => {
      if (reply.type === "text" || reply.type === "thinking") stream.append(reply.type, reply.text);
      else if (reply.type === "plan") stream.addPlan(reply.text);
      else if (reply.type === "call") {
        if (reply.call.name === CARD_TOOL) held.set(reply.call.id, history);
        stream.addCall(reply.call);
      }
    };
    void connection.request(request, options.signal, onReply).then((closing) => {
      if (closing.type === "done") stream.finish(closing.usage);
      else stream.fail(options.signal?.aborted ? "aborted" : "error", closing.message);
    });
    return stream;
  };
}

/**
 * Whether anything new follows the card's result at `at`. Some extensions end every request with the same
 * reminder, and to cancel the turn for that would have the model begin again after each of its calls.
 */
function isSteered(history: ContextMessage[], at: number, before: ContextMessage[]): boolean {
  const following = history.length - at - 1;
  const ending = (messages: ContextMessage[]): unknown[] =>
    messages.slice(-following - 1).map(({ content }) => content);
  return following > 0 && !isDeepStrictEqual(ending(history.toSpliced(at - 1, 2)), ending(before));
}
