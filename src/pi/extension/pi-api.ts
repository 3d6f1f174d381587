/** The part of Pi's extension API that 0.53, 0.73 and 1.10 have in common, as far as it is used here. */
import type { HostCall } from "../../core/events.ts";
import type { Effort } from "../../core/model.ts";
import type { TokenCounts } from "../protocol.ts";

export interface Pi {
  on(event: EventName, handler: (event: PiEvent, context: PiContext) => void): void;
  registerProvider(id: string, provider: Record<string, unknown>): void;
  registerTool(tool: Record<string, unknown>): void;
  registerCommand(
    name: string,
    command: { description: string; handler(args: string, context: PiContext): Promise<void> },
  ): void;
  /** Shared by all extensions. `on` returns the way to stop listening. */
  events: {
    emit(channel: string, data: unknown): void;
    on(channel: string, listen: (data: unknown) => void): () => void;
  };
  getActiveTools(): string[];
  setActiveTools(names: string[]): void;
}

type EventName = "session_start" | "session_shutdown" | "model_select" | "agent_start" | "agent_end" | "message_start";

interface PiEvent {
  message?: { role: string; provider?: string };
}

/** Its members throw once Pi has replaced the session that it belongs to. */
export interface PiContext {
  cwd: string;
  hasUI: boolean;
  model?: { provider: string };
  sessionManager: { getSessionId(): string };
  ui: {
    select(title: string, options: string[], settings: { signal: AbortSignal }): Promise<string | undefined>;
    input(title: string, placeholder: string, settings: { signal: AbortSignal }): Promise<string | undefined>;
    notify(text: string, level: "info" | "error"): void;
  };
}

export interface Theme {
  fg(colour: string, text: string): string;
  bold(text: string): string;
}

export interface Component {
  render(width: number): string[];
  invalidate(): void;
}

export interface StreamModel {
  id: string;
  api: string;
  provider: string;
  reasoning: boolean;
}

export interface StreamContext {
  systemPrompt?: string;
  tools?: unknown[];
  messages: ContextMessage[];
}

export interface ContextMessage {
  role: string;
  content: unknown;
  toolCallId?: string;
}

export interface StreamOptions {
  signal?: AbortSignal;
  sessionId?: string;
  reasoning?: Effort;
  apiKey?: string;
  cacheRetention?: string;
}

export type Block =
  | { type: "text"; text: string; cursorPlan?: true }
  | { type: "thinking"; thinking: string }
  | ({ type: "toolCall" } & HostCall);

export interface AssistantMessage {
  role: "assistant";
  content: Block[];
  api: string;
  provider: string;
  model: string;
  usage: TokenCounts & { cacheRead: number; cacheWrite: number; cost: Record<string, number> };
  stopReason: "stop" | "toolUse" | "error" | "aborted";
  errorMessage?: string;
  timestamp: number;
}

export interface StreamEvent {
  type: string;
  delta?: string;
  [field: string]: unknown;
}
