/** GitHub's Copilot CLI. Its user agent is the `openai` package's, so `cursorx run` has it send a header. */
import type { HttpFailure } from "../failure.ts";
import { ANY_CLIENT } from "./any-client.ts";
import type { HostProfile } from "./host.ts";

/** Says what a request is for. */
const INTERACTION = "x-interaction-type";

export const COPILOT: HostProfile = {
  name: "copilot",
  recognises: ({ headers }) => headers.get("x-cursorx-host") === "copilot",
  roles: {
    ...ANY_CLIENT.roles,
    view: "read",
    create: "write",
    rg: "grep",
    web_fetch: "fetch",
    ask_user: "question",
    task: "task",
    read_agent: "task",
  },
  isNote: (text) => ANY_CLIENT.isNote(text),
  lenient: true,
  alwaysSendsEffort: true,
  classify: (headers) => (headers.get(INTERACTION) === "conversation-compaction" ? "summary" : "turn"),
  isSubagent: (headers) => headers.get(INTERACTION) === "conversation-subagent",
  reword,
};

function reword(failure: HttpFailure, place: "status" | "stream"): HttpFailure {
  // Copilot words a 401 itself, and blames the proxy's token.
  if (place === "status") return failure.code === "signed_out" ? { ...failure, status: 402 } : failure;
  // Inside a stream, Copilot tries five more times after any other code.
  const final = !failure.retryable && failure.code !== "context_overflow";
  return final ? { ...failure, openAiCode: "invalid_prompt" } : failure;
}
