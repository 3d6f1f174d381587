/** GitHub's Copilot CLI. Its user agent is the `openai` package's, so `cursorx run` has it send a header. */
import { ANY_CLIENT } from "./any-client.ts";
import { effortUnlessInId, type HostProfile, type RequestKind } from "./host.ts";

/** The first request for a message has this header. Those with a tool's result lack it. */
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
  tidy: (request) => ({ ...request, effort: effortUnlessInId(request) }),
  kindOf,
  isSubagent: (headers) => headers.get(INTERACTION) === "conversation-subagent",
};

function kindOf(headers: Headers): RequestKind {
  return headers.get(INTERACTION) === "conversation-compaction" ? "summary" : "turn";
}
