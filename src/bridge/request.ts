/** What a host asks of a model, in the one form that the proxy and the Pi shim both translate to. */
import type { HostTool, Message } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import type { Credentials, Policy } from "../cursor/session.ts";
import type { JsonFormat } from "../engine/constraints.ts";
import type { ToolChoice } from "../engine/request.ts";

/** All that a host knows before the first message, which is enough to start Cursor. */
export interface HostSetup {
  /** Names the host in the journal and in `ps`. */
  host?: string;
  cwd: string;
  credentials?: Credentials;
  model: ModelRequest;
  /** Lets Cursor run its own tools, apart from those in `fenced`. Without it they are all fenced. */
  builtIns?: Omit<Policy, "trustedServer">;
  /** Lets a sealed session use Cursor's web search. Fetching stays fenced. */
  webSearch?: boolean;
  /** Nothing of the conversation stays on disk once its process has ended. */
  ephemeral?: boolean;
}

export interface ChatRequest extends HostSetup {
  /** Any kind but `turn` is a side request: it gets a sealed throw-away session and no tools. */
  kind: "turn" | "title" | "summary" | "aside";
  /** The host's id for the conversation, and its name in the journal. It narrows the search; the history decides. */
  hostSession?: string;
  /** The host marks the request as a subagent's, so it must leave a seat free for the user's own message. */
  subagent?: boolean;
  /** Tells the journal that the message is not the user's own. */
  purpose?: "review" | "search";
  instructions: string;
  /** The whole history, without reasoning, which hosts do not keep stable. */
  messages: Message[];
  /** The host never keeps a reply that was cut short, so the lack of one is not the user's undo. */
  dropsPartialReplies?: boolean;
  /** Offered to the model with their exact schemas. A changed list costs a new process; a `toolChoice` does not. */
  tools: HostTool[];
  toolChoice?: ToolChoice;
  /** Further calls of the same step wait for the next response. */
  singleCall?: boolean;
  /** The text ends before the first of these, which `done` then names. */
  stop?: string[];
  /** The text ends after this many tokens, by our estimate, with the stop reason `max_tokens`. A call is never cut. */
  maxOutputTokens?: number;
  /** The final text is bare JSON. A response that ends in calls then has no text. */
  json?: JsonFormat;
}
