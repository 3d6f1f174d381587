/** The part of Pi's extension API that is used here. What is optional is missing from 0.53 or 0.73. */
import type { HostCall } from "../../core/events.ts";
import type { Effort } from "../../core/model.ts";
import type { PiUsage } from "../protocol.ts";

export interface Pi {
  on(event: EventName, handler: (event: PiEvent, context: PiContext) => void | Promise<void>): void;
  on(event: "session_before_compact", handler: (event: CompactionEvent, context: PiContext) => void): void;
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
  getAllTools(): { name: string; annotations?: { readOnlyHint?: boolean } }[];
  getActiveTools(): string[];
  setActiveTools(names: string[]): void;
  setModel(model: StreamModel): Promise<boolean>;
  getThinkingLevel(): Effort | "off";
  setThinkingLevel(level: string): void;
}

type EventName =
  | "session_start"
  | "session_switch"
  | "session_shutdown"
  | "model_select"
  | "agent_start"
  | "agent_end"
  | "message_start";

interface PiEvent {
  /** Why a session starts. */
  reason?: string;
  message?: { role: string; provider?: string };
}

export interface CompactionEvent {
  branchEntries: SessionEntry[];
  /** What Pi is about to summarise. It reads this again after the hook. */
  preparation: { messagesToSummarize: unknown[]; turnPrefixMessages: unknown[]; isSplitTurn: boolean };
  signal: AbortSignal;
}

/** Its members throw once Pi has replaced the session that it belongs to. */
export interface PiContext {
  cwd: string;
  hasUI: boolean;
  model?: StreamModel;
  modelRegistry: {
    getAll(): StreamModel[];
    find(provider: string, id: string): StreamModel | undefined;
    getApiKeyForProvider(provider: string): Promise<string | undefined>;
    getApiKeyAndHeaders?(model: StreamModel): Promise<Pick<StreamOptions, "apiKey" | "env">>;
  };
  sessionManager: { getSessionId(): string; getSessionFile(): string | undefined; getBranch(): SessionEntry[] };
  isProjectTrusted?(): boolean;
  /** Stops the run, as Esc does. */
  abort(): void;
  ui: {
    select(title: string, options: string[], settings: { signal: AbortSignal }): Promise<string | undefined>;
    input(title: string, placeholder: string, settings: { signal: AbortSignal }): Promise<string | undefined>;
    notify(text: string, level: "info" | "error"): void;
  };
}

/** A line of Pi's session. Its `type` decides which of the other fields it has. */
export interface SessionEntry {
  type: string;
  /** In ISO form. */
  timestamp: string;
  message?: { role: string; timestamp: number; provider?: string; model?: string };
  content?: unknown;
  provider?: string;
  modelId?: string;
  thinkingLevel?: string;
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
  timestamp?: number;
}

export interface StreamOptions {
  signal?: AbortSignal;
  sessionId?: string;
  reasoning?: Effort;
  apiKey?: string;
  env?: Record<string, string>;
  cacheRetention?: string;
  toolChoice?: "auto" | "none";
  /** These three run other extensions' hooks. The first may resolve to another payload, or change it in place. */
  onPayload?: (payload: unknown, model: StreamModel) => unknown;
  onResponse?(response: { status: number; headers: object }, model: StreamModel): unknown;
  onProviderStreamEvent?(event: unknown, model: StreamModel): unknown;
}

export type PiBlock =
  | { type: "text"; text: string; cursorPlan?: true }
  | { type: "thinking"; thinking: string }
  | ({ type: "toolCall" } & HostCall);

export interface PiAssistantMessage {
  role: "assistant";
  content: PiBlock[];
  api: string;
  provider: string;
  model: string;
  usage: PiUsage & { cacheRead: number; cacheWrite: number; cost: Record<string, number> };
  /** Ours, and Pi keeps it: a line for each of Cursor's calls that got no card. */
  cursorActivity?: string[];
  stopReason: "stop" | "length" | "toolUse" | "error" | "aborted";
  errorMessage?: string;
  timestamp: number;
}

export interface PiStreamEvent {
  type: string;
  delta?: string;
  [field: string]: unknown;
}
