/** The proxy's own notices to the user. */
import type { Turn } from "../core/events.ts";
import type { Omission } from "./dialects/leniency.ts";

const OMISSIONS_REMEMBERED = 4096;
const OMISSIONS_NAMED = 8;

/** If the request has to wait for its turn, a notice of that comes before the first event. */
export async function* withQueueNotice(respond: (onWait: (text: string) => void) => Turn): Turn {
  const queued = Promise.withResolvers<string>();
  const events = respond(queued.resolve)[Symbol.asyncIterator]();
  try {
    const first = events.next();
    const sooner = await Promise.race([first, queued.promise]);
    if (typeof sooner === "string") yield { type: "notice", text: sooner };
    for (let step = await first; !step.done; step = await events.next()) yield step.value;
  } finally {
    await events.return?.();
  }
}

/** Tells a conversation of each omission once, although every later request repeats it. */
export class OmissionNotices {
  readonly #told = new Set<string>();

  /** The notice follows the turn's start, so that a failure before that still has a real status. */
  async *addTo(turn: Turn, omissions: readonly Omission[], conversation: string | undefined): Turn {
    for await (const event of turn) {
      yield event;
      if (event.type !== "start") continue;
      const untold = omissions.filter(({ what, field }) => !conversation || this.#isNew([conversation, what, field]));
      if (untold.length > 0) yield { type: "notice", text: describeOmissions(untold) };
    }
  }

  #isNew(identity: unknown[]): boolean {
    const key = JSON.stringify(identity);
    if (this.#told.has(key)) return false;
    if (this.#told.size >= OMISSIONS_REMEMBERED) this.#told.clear();
    this.#told.add(key);
    return true;
  }
}

export function describeOmissions(omissions: readonly Omission[]): string {
  const names = [...new Set(omissions.map(({ what }) => what))];
  const more = names.length > OMISSIONS_NAMED ? `, and ${names.length - OMISSIONS_NAMED} more` : "";
  return `Left out, since Cursor cannot take it: ${names.slice(0, OMISSIONS_NAMED).join(", ")}${more}.`;
}
