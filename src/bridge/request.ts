/** What a host asks of a model, in the one form that the proxy and the Pi shim both translate to. */
import type { Part } from "../core/content.ts";
import type { HostCall } from "../core/events.ts";
import type { ModelRequest } from "../core/model.ts";
import type { Approve } from "../core/settings.ts";
import type { Capability, Credentials } from "../cursor/session.ts";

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

export type Message = UserMessage | AssistantMessage | ToolMessage;

export interface UserMessage {
  role: "user";
  content: Part[];
}

export interface AssistantMessage {
  role: "assistant";
  text: string;
  /** Reasoning that the host echoed. It is never sent on, but one host folds it into `text` later. */
  reasoning?: string;
  calls: HostCall[];
}

export interface ToolMessage {
  role: "tool";
  callId: string;
  content: Part[];
  isError?: boolean;
}

export interface HostTool {
  name: string;
  description: string;
  /** A JSON schema. */
  parameters: Record<string, unknown>;
}
