/** What a host asks of a model, in the one form that the proxy and the Pi shim both translate to. */
import type { HostTool, Message } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import type { Approve } from "../core/settings.ts";
import type { Capability, Credentials } from "../cursor/session.ts";

export type { AssistantMessage, HostTool, Message, ToolMessage, UserMessage } from "../core/message.ts";

export interface ChatRequest {
  /** An `aside`, such as a title or a summary, gets a fenced throw-away session and no tools. */
  kind: "turn" | "aside";
  cwd: string;
  credentials?: Credentials;
  /** The host's id for the conversation. It narrows the search; the history decides. */
  hostSession?: string;
  model: ModelRequest;
  instructions: string;
  /** The whole history, without reasoning, which hosts do not keep stable. */
  messages: Message[];
  /** Offered to the model with their exact schemas. */
  tools: HostTool[];
  /** Lets Cursor run its own tools, apart from those in `fenced`. Without it they are all fenced. */
  builtIns?: { fenced: Capability[]; approve?: Approve };
}
