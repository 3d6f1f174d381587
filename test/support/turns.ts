import type { Turn, TurnEvent } from "../../src/core/events.ts";

type EventOf<Type extends TurnEvent["type"]> = Extract<TurnEvent, { type: Type }>;

export interface FinishedTurn {
  events: TurnEvent[];
  text: string;
  thinking: string;
  /** The `done` or `error`. */
  end: TurnEvent | undefined;
  all<Type extends TurnEvent["type"]>(type: Type): EventOf<Type>[];
}

/** Runs a turn to its end. `onEvent` sees each event as it comes, to answer an `Ask` for example. */
export async function finish(turn: Turn, onEvent?: (event: TurnEvent) => unknown): Promise<FinishedTurn> {
  const events: TurnEvent[] = [];
  for await (const event of turn) {
    events.push(event);
    await onEvent?.(event);
  }
  const all = <Type extends TurnEvent["type"]>(type: Type): EventOf<Type>[] =>
    events.filter((event): event is EventOf<Type> => event.type === type);
  const joined = (type: "text" | "thinking"): string => all(type).reduce((sum, { text }) => sum + text, "");
  return { events, text: joined("text"), thinking: joined("thinking"), end: events.at(-1), all };
}
