import type { ParsedRequest } from "../dialects/dialect.ts";
import type { HttpFailure } from "../failure.ts";
import { ANY_CLIENT } from "./any-client.ts";
import { between, type HostProfile, isElement, lastTexts, readUserAgent, type RequestKind } from "./host.ts";

const SESSION_HEADER = "x-claude-code-session-id";
const AGENT_HEADER = "x-claude-code-agent-id";

/** A side request has its conversation's id, prompt, tools and history. Without hint headers, only its words tell. */
const SIDE_REQUESTS: [opening: string, kind: RequestKind][] = [
  ["[SUGGESTION MODE:", "suggestion"],
  ["<system-reminder>This is a side question", "aside"],
  ["CRITICAL: Respond with TEXT ONLY", "summary"],
];

/** Begins the system prompt of the requests by which auto mode reviews commands. */
const CLASSIFIER_PROMPT = "You are a security monitor";
/** What a slash command leaves in the history. */
const COMMAND_LINE = /^ *<(?:local-)?command-.*$/gm;

export const CLAUDE_CODE: HostProfile = {
  name: "claude",
  recognises: (request) => readUserAgent(request).startsWith("claude-cli/") || request.headers.has(SESSION_HEADER),
  roles: { ...ANY_CLIENT.roles, askuserquestion: "question", agent: "task", workflow: "task", taskoutput: "task" },
  isNote: (text) => isElement(text, ["system-reminder"]),
  lenient: true,
  tidy,
  alwaysSendsEffort: true,
  readConversationId: (headers) =>
    [headers.get(SESSION_HEADER), headers.get(AGENT_HEADER)].filter(Boolean).join("/") || undefined,
  classify,
  isSubagent: (headers) => headers.has(AGENT_HEADER),
  purpose: (_headers, { instructions }) => (instructions[0]?.startsWith(CLASSIFIER_PROMPT) ? "review" : undefined),
  directoryPattern: /^ - Primary working directory: (.+)$/m,
  titleSubject: (text) =>
    between(between(text, "<session>", "</session>"), "<conversation>", "</conversation>").replace(COMMAND_LINE, ""),
  reword,
};

function tidy(request: ParsedRequest): ParsedRequest {
  return {
    ...request,
    // The line is for Anthropic's server, and differs between conversations.
    instructions: request.instructions.filter((block) => !block.startsWith("x-anthropic-billing-header:")),
    tools: request.tools.filter(({ name }) => name !== "DeferredToolPlaceholder"),
  };
}

function classify(headers: Headers, { messages, tools, json, maxTokens }: ParsedRequest): RequestKind {
  const hint = headers.get("x-claude-code-request-class");
  if (hint === "main" || hint === "subagent") return "turn";
  if (hint === "compaction") return "summary";
  if (maxTokens === 1) return "probe";
  // A name is asked for after `/rename` and when a plan is approved.
  const namesIt = ["title", "name"].some((field) => Bun.deepEquals(json?.schema?.required, [field]));
  if (tools.length === 0 && namesIt) return "title";

  const asked = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
  const texts = asked.flatMap((message) => lastTexts([message]));
  const side = SIDE_REQUESTS.find(([opening]) => texts.some((text) => text.startsWith(opening)));
  return side?.[1] ?? (hint === "auxiliary" || tools.length === 0 ? "aside" : "turn");
}

/** After a 400, a 404 or a 422, Claude Code asks again in other ways, each of which would cost a prompt. */
function reword(failure: HttpFailure): HttpFailure {
  const asksAgain = [400, 404, 422].includes(failure.status);
  return asksAgain && failure.code !== "context_overflow" && !failure.param ? { ...failure, status: 402 } : failure;
}
