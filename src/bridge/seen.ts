/** What a conversation keeps of the host's requests, in order to know the next one. It holds no text. */
import * as v from "valibot";
import type { AssistantMessage } from "../core/message.ts";
import { isOurCallId } from "../engine/parked-calls.ts";
import { type HostHistory, PARTIAL_REPLY } from "./history.ts";
import type { PreparedRequest } from "./prepared-request.ts";

/** Two chats can get the same short reply, and hardly the same long one. */
const DISTINCTIVE_REPLY_LENGTH = 200;

export const Seen = v.object({
  /** The history that the session may know. */
  marks: v.array(
    v.object({
      digest: v.string(),
      variants: v.optional(v.array(v.string())),
      result: v.optional(v.object({ callId: v.string(), tokens: v.number() })),
    }),
  ),
  /** Whether that history holds a call or a long reply of ours, which no other chat can have. */
  distinctive: v.boolean(),
  toolNames: v.string(),
  /** The last request's `tail`, and where it is among the marks. It has no place there once it is known to pass. */
  tail: v.optional(v.object({ opening: v.string(), at: v.optional(v.number()) })),
});
export type Seen = v.InferOutput<typeof Seen>;

export const NOTHING_SEEN: Seen = { marks: [], distinctive: false, toolNames: "" };

export function seenAfterRequest(seen: Seen, { history, digests, passingTail }: PreparedRequest): Seen {
  const hasOurCall = history.messages.some((message) => message.role === "tool" && isOurCallId(message.callId));
  const tail = passingTail
    ? { opening: passingTail }
    : history.tail
      ? { opening: history.tail, at: history.length - 1 }
      : undefined;
  return {
    marks: history.marks(seen.marks),
    distinctive: seen.distinctive || hasOurCall,
    toolNames: digests.toolNames,
    tail,
  };
}

/** `partial` stands for a reply that was cut short, of which the host may have kept any part. */
export function seenAfterReply(seen: Seen, history: HostHistory, reply: AssistantMessage | "partial" | "none"): Seen {
  if (reply === "none") return seen;
  if (reply === "partial") return { ...seen, marks: [...seen.marks.slice(0, history.replyIndex), PARTIAL_REPLY] };
  const distinctive = seen.distinctive || reply.calls.length > 0 || reply.text.length >= DISTINCTIVE_REPLY_LENGTH;
  return { ...seen, marks: history.marksWith(seen.marks, reply), distinctive };
}
