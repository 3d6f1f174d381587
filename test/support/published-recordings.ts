/** Rewrites other projects' recordings of `agent acp`, each in a row format of its own, as ours. */
import type { JsonObject } from "../../src/wire/json.ts";

type Step = { sent: JsonObject } | { received: JsonObject };

export function rowsOf(text: string): JsonObject[] {
  return text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line) as JsonObject);
}

/** For rows that hold both directions. Those that hold neither, such as timings, are left out. */
export function twoWay(text: string): Step[] {
  return rowsOf(text).flatMap((row): Step[] => {
    const direction = String(row.dir ?? row.direction ?? row.channel);
    const message = (row.msg ?? row.message ?? row.value) as JsonObject;
    if (["c2a", "sent", "client->agent"].includes(direction)) return [{ sent: message }];
    return ["a2c", "received", "agent->client"].includes(direction) ? [{ received: message }] : [];
  });
}

/** For the agent's side alone. `methods` names what each of its replies answers, in order. */
export function oneWay(messages: JsonObject[], methods: string[]): Step[] {
  const replies = messages.filter((message) => !message.method);
  const request = (index: number): Step[] =>
    replies[index] ? [{ sent: { id: replies[index].id, method: methods[index] } }] : [];
  return [
    ...request(0),
    ...messages.flatMap((message): Step[] => {
      if (!message.method) return [{ received: message }, ...request(replies.indexOf(message) + 1)];
      return [{ received: message }, ...("id" in message ? [{ sent: { id: message.id, result: {} } }] : [])];
    }),
  ];
}

export function asRecording(steps: Step[], kind = "acp"): string {
  return [{ start: kind }, ...steps].map((step) => `${JSON.stringify({ run: 1, ...step })}\n`).join("");
}
