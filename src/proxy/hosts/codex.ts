import { listChoices, listEfforts } from "../../core/model-choices.ts";
import type { ModelInfo } from "../../core/model.ts";
import { parseObject } from "../../wire/json.ts";
import type { ParsedRequest } from "../dialects/dialect.ts";
import { RETRY_AFTER_SECONDS } from "../failure.ts";
import { type HostProfile, isElement, readUserAgent, type RequestKind } from "./host.ts";

const NOTE_TAGS = ["environment_context", "turn_aborted", "subagent_notification"];
/** What the header `x-openai-subagent` calls the review of a command, and of a change. */
const REVIEWERS = ["guardian", "review"];
/** Cursor can only call a tool with JSON. */
const NO_JSON = / ?This is a FREEFORM tool, so do not wrap the patch in JSON\./;

/** Codex's system prompt for every model in the catalogue. Cursor's own prompt already makes a coding agent. */
const BASE_INSTRUCTIONS = `The user works with you through Codex, a terminal program that runs your tools in their project and shows them your replies.

- Read and search with exec_command; rg is usually the quickest. For a command that is still running, write_stdin sends input and collects more output.
- Change files with apply_patch, and not through the shell, so that the user sees a diff.
- Commands run under the sandbox and the approval rules that the permissions note describes. If one is refused, ask in the way that the note gives, or say what you could not do. Do not look for a way around it.
- AGENTS.md files hold the project's rules. The nearest one to a file counts most, and the user's own words count above all of them.
- Changes that you did not make are the user's: leave them as they are. Commit, push or discard work only when asked to.
- Carry the task through, and check the result with the project's own tests where you can.
- End with a short reply in Markdown: what you did or found, and what is left. Name code by its path and line.`;

export const CODEX: HostProfile = {
  name: "codex",
  recognises: (request) =>
    readUserAgent(request).startsWith("codex") ||
    request.headers.has("x-codex-turn-metadata") ||
    request.url.includes("?client_version="),
  roles: {
    exec_command: "shell",
    write_stdin: "shell",
    apply_patch: "patch",
    message_user__request_user_input: "question",
    // `spawn_agent` returns at once, so the parent keeps its process until it waits.
    multi_agent_v1__wait_agent: "task",
    collaboration__wait_agent: "task",
  },
  isNote: (text) =>
    isElement(text, NOTE_TAGS) || (text.startsWith("# AGENTS.md instructions") && text.endsWith("</INSTRUCTIONS>")),
  lenient: true,
  tidy,
  alwaysSendsEffort: true,
  dropsPartialReplies: true,
  // `session-id` is the parent's in a subagent.
  readConversationId: (headers) => headers.get("thread-id") || undefined,
  classify,
  isSubagent: (headers) => headers.has("x-openai-subagent") && !isReview(headers),
  purpose: (headers) => (isReview(headers) ? "review" : undefined),
  directoryPattern: /^<environment_context>\n *<cwd>(.+)<\/cwd>/,
  titleSubject,
  // Codex retries nearly every status, up to 30 times, and hides the message of most.
  failsInStream: true,
  // Inside a stream, Codex takes its wait from these words.
  reword: (failure) =>
    failure.status === 429
      ? { ...failure, message: `${failure.message} Try again in ${RETRY_AFTER_SECONDS}s.` }
      : failure,
  catalogue,
};

function tidy(request: ParsedRequest): ParsedRequest {
  const tools = request.tools.map((tool) =>
    tool.name === "apply_patch" ? { ...tool, description: tool.description.replace(NO_JSON, "") } : tool,
  );
  return { ...request, tools };
}

/** A new chat's title is asked for with its prompt. `/rename` sends the latest messages, as XML. */
function titleSubject(text: string): string {
  const subject = text.slice(text.indexOf("\n\n") + 1).trimStart();
  if (subject.startsWith("User prompt:")) return subject.slice("User prompt:".length);
  const message = /<message role="user">([^<]*)/.exec(subject)?.[1];
  return message?.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&") ?? subject;
}

function isReview(headers: Headers): boolean {
  return REVIEWERS.includes(headers.get("x-openai-subagent") ?? "");
}

function classify(headers: Headers): RequestKind {
  const metadata = parseObject(headers.get("x-codex-turn-metadata") ?? "");
  if (metadata?.request_kind === "compaction") return "summary";
  return metadata?.thread_source === "thread_title" ? "title" : "turn";
}

/** Without an entry, Codex picks a model's tools, prompt and context size by guessing from its id. */
function catalogue(families: readonly ModelInfo[]): object {
  const entries = families.flatMap((family) =>
    listChoices(family).map(({ id, name, contextWindow }) => ({
      slug: id,
      display_name: id,
      description: name,
      context_window: contextWindow,
      // Only this holds down a `model_context_window` of the user's.
      max_context_window: contextWindow,
      default_reasoning_level: listEfforts(family).find((effort) => effort === family.defaultEffort),
      supported_reasoning_levels: listEfforts(family).map((effort) => ({ effort, description: "" })),
      base_instructions: BASE_INSTRUCTIONS,
      shell_type: "unified_exec",
      apply_patch_tool_type: "freeform",
      experimental_supported_tools: [],
      // In tokens of four bytes, this keeps a result small enough to go to Cursor without a prompt.
      truncation_policy: { mode: "tokens", limit: 7_500 },
      support_verbosity: false,
      supported_in_api: true,
      visibility: "list",
    })),
  );
  return { models: entries.map((entry, index) => ({ ...entry, priority: index + 1 })) };
}
