import { addAbortListener } from "node:events";
import type { Writable } from "node:stream";
import { ndJsonStream, type Stream } from "@agentclientprotocol/sdk";

/** Room for the images that one prompt may carry, in Base64. */
export const MAX_MESSAGE_BYTES = 64 * 1024 * 1024;
const NEWLINE = 10;

/** The protocol's messages on a pair of byte streams. An editor that reads slowly slows the turn down, until `signal` aborts. */
export function openStream(input: ReadableStream<Uint8Array>, output: Writable, signal: AbortSignal): Stream {
  let giveUp: ((reason: unknown) => void) | undefined;
  addAbortListener(signal, () => giveUp?.(signal.reason));
  const writable = new WritableStream<Uint8Array>({
    write: (bytes) =>
      new Promise((resolve, reject) => {
        signal.throwIfAborted();
        giveUp = reject;
        output.write(bytes, (error) => (error ? reject(error) : resolve()));
      }),
  });
  return ndJsonStream(writable, input.pipeThrough(cutLongLines()), { maxMessageBytes: MAX_MESSAGE_BYTES });
}

/** The SDK closes the connection at a line over its limit. One that is cut short gets a parse error instead. */
function cutLongLines(): TransformStream<Uint8Array, Uint8Array> {
  let room = MAX_MESSAGE_BYTES;
  return new TransformStream({
    transform(chunk, controller) {
      const end = chunk.indexOf(NEWLINE);
      const head = chunk.subarray(0, Math.min(room, end < 0 ? chunk.length : end));
      room -= head.length;
      if (head.length > 0) controller.enqueue(head);
      if (end < 0) return;
      controller.enqueue(chunk.subarray(end));
      room = MAX_MESSAGE_BYTES - (chunk.length - 1 - chunk.lastIndexOf(NEWLINE));
    },
  });
}
