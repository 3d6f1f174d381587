export { type AgentSession, CursorAgent, type Prompter } from "./agent/cursor-agent.ts";
export type { AgentEvent } from "./agent/events.ts";
export type { FunctionTool } from "./agent/function-tools.ts";
export type { EmittedEvent, HookContext, Hooks } from "./agent/hooks.ts";
export type { CursorAgentOptions, PromptOptions } from "./agent/options.ts";
export type { PromptResult, ToolRound } from "./agent/result.ts";
export type { Schema, StandardSchema } from "./agent/schemas.ts";
export { CursorxError, type ErrorCode } from "./core/errors.ts";
export type {
  Answer,
  FileDiff,
  PermissionRequest,
  Plan,
  PlanVerdict,
  Question,
  Subagent,
  Todo,
  ToolCall,
  ToolKind,
  ToolStatus,
  Usage,
} from "./core/events.ts";
export type { AppliedModel, ModelInfo } from "./core/model.ts";
export type { Approve, Backend } from "./core/settings.ts";
export type { McpServer, Mode } from "./cursor/session.ts";
export type { UndoneFile, UndoReport } from "./workspace/report.ts";
export type { UndoOptions } from "./workspace/rewinder.ts";
