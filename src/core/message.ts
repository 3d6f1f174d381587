/** A conversation as a stateless model would be shown it. */
import type { Part } from "./content.ts";
import type { HostCall } from "./events.ts";

export type Message = UserMessage | AssistantMessage | ToolMessage;

export interface UserMessage {
  role: "user";
  /** Tells several speakers apart. */
  name?: string;
  content: Part[];
}

export interface AssistantMessage {
  role: "assistant";
  /** A host may add it to a reply afterwards. */
  name?: string;
  text: string;
  /** Reasoning that the host echoed. It is never sent on, but one host folds it into `text` later. */
  reasoning?: string;
  calls: HostCall[];
  /** A line for each thing that Cursor's own tools did, so that a rebuilt session does not do it again. */
  activity?: string[];
  /** The turn was cancelled or failed, and the model is not to take it up again unasked. */
  cutShort?: boolean;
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
  /** The host is given only calls that fit `parameters`. The model gets any other back, with its fault. */
  strict?: boolean;
  /** The job that it does in its host, which only the front end can know. */
  role?: ToolRole;
}

/** `patch` creates, changes and deletes files. `question` asks the user. `task` may await a subagent. */
export type ToolRole =
  "shell" | "read" | "edit" | "write" | "patch" | "grep" | "glob" | "ls" | "fetch" | "search" | "question" | "task";
