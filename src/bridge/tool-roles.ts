/** How the tools of a host relate to Cursor's built-in ones. Only roles are compared, never arguments. */
import type { Part } from "../core/content.ts";
import type { ToolCall, ToolKind } from "../core/events.ts";
import type { HostTool, ToolRole } from "../core/message.ts";
import { CAPABILITY_OF } from "../cursor/policy.ts";
import { describeCall, steeringPrompt } from "../cursor/prompts.ts";
import { SEARCH_KINDS } from "../cursor/reports.ts";
import { type Capability, isSealed, type Policy } from "../cursor/session.ts";

/** The roles that do the job of each built-in, the closest first. */
const ROLES_FOR: Partial<Record<ToolKind, ToolRole[]>> = {
  shell: ["shell"],
  read: ["read", "shell"],
  edit: ["edit", "patch", "write", "shell"],
  write: ["write", "patch", "edit", "shell"],
  delete: ["patch", "shell"],
  grep: ["grep", "shell"],
  glob: ["glob", "ls", "shell"],
  ls: ["ls", "glob", "shell"],
  fetch: ["fetch"],
  search: ["search"],
  question: ["question"],
};
/** The roles that nearly every task needs. */
const EVERYDAY: unknown[] = ["shell", "read", "edit", "write", "patch", "grep", "glob", "ls"] satisfies ToolRole[];
const WEB: unknown[] = ["fetch", "search"] satisfies ToolRole[];

/**
 * Divides the work when Cursor runs its own tools: the host keeps those that no built-in duplicates,
 * and what the host has switched off is fenced.
 */
export function shareTools(tools: readonly HostTool[]): { tools: HostTool[]; fenced: Capability[] } {
  const lacks = (...roles: ToolRole[]): boolean => !tools.some(({ role }) => role && roles.includes(role));
  const fenced: Capability[] = [];
  if (lacks("shell")) fenced.push("shell");
  if (lacks("edit", "write", "patch")) fenced.push("write");
  if (lacks("read")) fenced.push("read");
  // Few hosts have a fetch tool to switch off, so the web closes only along with everything else.
  // That seals the session, and then no built-in replaces anything.
  if (fenced.length === 3) return { tools: [...tools], fenced: [...fenced, "fetch"] };
  return { tools: tools.filter((tool) => !EVERYDAY.includes(tool.role) && !WEB.includes(tool.role)), fenced };
}

export function everydayTools(tools: readonly HostTool[]): HostTool[] {
  return tools.filter((tool) => EVERYDAY.includes(tool.role));
}

/** The host's tool for what a built-in of this kind does. */
export function counterpart(kind: ToolKind, tools: readonly HostTool[]): HostTool | undefined {
  return ROLES_FOR[kind]?.map((role) => tools.find((tool) => tool.role === role)).find(Boolean);
}

/** In a sealed session a built-in search sees nothing of the project, and its result misleads. */
export function isEmptySearch({ kind }: ToolCall, policy: Policy): boolean {
  return SEARCH_KINDS.includes(kind) && isSealed(policy);
}

/** The prompt for a model that ended its turn after a built-in call came to nothing, if there is a better way. */
export function steeringAfter(
  calls: readonly ToolCall[],
  policy: Policy,
  tools: readonly HostTool[],
): Part[] | undefined {
  for (const call of calls.toReversed()) {
    const attempt = describeCall(call);
    const tool = counterpart(call.kind, tools);
    const blocked = call.status === "rejected";
    if (blocked && isSealed(policy) && (call.kind === "plan" || call.kind === "question"))
      return steeringPrompt(attempt, "unseen", tool);
    // A tool without a role may still be one that searches.
    if (tools.length > 0 && isEmptySearch(call, policy)) return steeringPrompt(attempt, "emptySearch", tool);
    if (tool && blocked && policy.fenced.some((fenced) => fenced === CAPABILITY_OF[call.kind]))
      return steeringPrompt(attempt, "blocked", tool);
  }
  return undefined;
}
