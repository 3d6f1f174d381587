/** Cursor's web search, for a request that offers its API's own search tool. */
import { CursorxError } from "../core/errors.ts";
import type { Turn, TurnEvent } from "../core/events.ts";
import type { HostTool } from "../core/message.ts";
import type { ToolChoice } from "../engine/request.ts";

/** What a `ToolChoice` calls the search tool, until `chooseSearch` has taken it out. */
export const SEARCH_TOOL = "web_search";

export interface WebSearch {
  /** An answer without a search gets a notice if one was `expected`, and is an error if one was `required`. */
  demand?: "expected" | "required";
  allowedDomains?: string[];
  blockedDomains?: string[];
}

/** These events can be held back, since Cursor awaits no answer to them. */
const HELD = new Set<TurnEvent["type"]>(["start", "text", "thinking", "tool", "host_call", "usage"]);

/** Divides a `tool_choice` between the search that is on offer, if one is, and the client's own tools. */
export function chooseSearch(
  offered: WebSearch | undefined,
  toolChoice: ToolChoice | undefined,
  tools: readonly HostTool[],
): { webSearch?: WebSearch; toolChoice?: ToolChoice } {
  if (!offered || !toolChoice) return { webSearch: offered, toolChoice };
  if (toolChoice.allowed?.includes(SEARCH_TOOL) === false) return { toolChoice };
  const allowed = toolChoice.allowed?.filter((name) => name !== SEARCH_TOOL);
  if (toolChoice.required && (allowed ?? tools).length === 0) return { webSearch: { ...offered, demand: "required" } };
  return { webSearch: offered, toolChoice: { ...toolChoice, allowed } };
}

/** Cursor's search takes no options, so the model is told of them. */
export function describeSearch({ demand, allowedDomains = [], blockedDomains = [] }: WebSearch): string[] {
  return [
    demand && "The answer is to rest on a search with your built-in web search.",
    allowedDomains.length > 0 && `Web results count only from these domains: ${JSON.stringify(allowedDomains)}.`,
    blockedDomains.length > 0 && `Web results from these domains do not count: ${JSON.stringify(blockedDomains)}.`,
  ].filter((sentence) => typeof sentence === "string");
}

/** Keeps an answer from passing for results where no search ran. One that needs a search waits until it has run. */
export async function* enforceSearch(turn: Turn, demand: NonNullable<WebSearch["demand"]>): Turn {
  const held: TurnEvent[] = [];
  let searched = false;
  for await (const event of turn) {
    searched ||= event.type === "tool" && event.call.kind === "search" && event.call.status === "completed";
    if (searched) yield* [...held.splice(0), event];
    else if (demand === "required" && HELD.has(event.type)) held.push(event);
    else if (event.type !== "done" || event.stopReason === "cancelled") yield event;
    else if (demand === "required") yield { type: "error", error: noSearch() };
    else yield* [{ type: "notice", text: "No web search ran for this answer." }, event];
  }
}

function noSearch(): CursorxError {
  return new CursorxError("invalid_output", "Cursor ran no web search, so there are no results.", {
    hint: "`cursorx doctor --live` shows whether its search works for your account.",
  });
}
