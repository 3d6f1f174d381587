import { expect, mock, test } from "bun:test";
import { TurnChannel } from "../../src/core/channel.ts";

const DONE = { type: "done", stopReason: "end_turn" };
const text = (value) => ({ type: "text", text: value });

test("deltas that pile up are joined, in order, and nothing follows the end", async () => {
  const channel = new TurnChannel();
  const thought = { type: "thinking", text: "hm" };
  for (const event of [text("a"), text("b"), thought, text("c"), DONE, text("late")]) channel.push(event);

  expect(await Array.fromAsync(channel)).toEqual([text("ab"), thought, text("c"), DONE]);
});

test("a producer is held back until its consumer has caught up", async () => {
  const channel = new TurnChannel();
  channel.push(text("small"));
  expect(channel.room).toBeUndefined();
  channel.push(text("x".repeat(1_000_000)));
  const { room } = channel;
  expect(Bun.peek.status(room)).toBe("pending");

  await channel[Symbol.asyncIterator]().next();

  expect(Bun.peek.status(room)).toBe("fulfilled");
});

test.each([
  [[text("a")], 1],
  [[text("a"), DONE], 0],
])("a consumer that stops early abandons only a turn that still runs (%#)", async (events, times) => {
  const onAbandon = mock();
  const channel = new TurnChannel(onAbandon);
  for (const event of events) channel.push(event);

  for await (const _ of channel) break;

  expect(onAbandon).toHaveBeenCalledTimes(times);
  expect(channel.closed).toBe(true);
});
