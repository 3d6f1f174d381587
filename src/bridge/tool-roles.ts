/** How the tools of a host relate to Cursor's built-in ones. Only names are compared, never arguments. */
import type { ToolKind } from "../core/events.ts";
import type { HostTool } from "../core/message.ts";
import { CAPABILITY_OF } from "../cursor/policy.ts";
import type { Capability } from "../cursor/session.ts";

const SHELLS = ["bash", "shell", "powershell"];
const PATCHERS = ["apply_patch", "patch"];

/** What hosts call each built-in, the closest match first. */
const HOST_NAMES: Partial<Record<ToolKind, string[]>> = {
  shell: SHELLS,
  read: ["read"],
  edit: ["edit", ...PATCHERS, "write"],
  write: ["write", ...PATCHERS, "edit"],
  grep: ["grep"],
  glob: ["glob", "find"],
  ls: ["ls", "list"],
  fetch: ["webfetch"],
  search: ["websearch"],
};
const DUPLICATES = new Set(Object.values(HOST_NAMES).flat());

/**
 * Divides the work when Cursor runs its own tools: the host keeps those that no built-in duplicates,
 * and what the host has switched off is fenced.
 */
export function shareTools(tools: readonly HostTool[]): { tools: HostTool[]; fenced: Capability[] } {
  const fenced: Capability[] = (["shell", "write", "read"] as const).filter((kind) => !counterpart(kind, tools));
  // Few hosts have a fetch tool to switch off, so the web closes only along with everything else.
  if (fenced.length === 3) fenced.push("fetch");
  // Fenced built-ins replace nothing, and a host that kept its own fetch tool still wants it used.
  const replaced = (name: string): boolean =>
    DUPLICATES.has(name) && !(fenced.includes("fetch") && name.startsWith("web"));
  return { tools: tools.filter(({ name }) => !replaced(name)), fenced };
}

/** The host's tool for what a built-in of this kind does. */
export function counterpart(kind: ToolKind, tools: readonly HostTool[]): HostTool | undefined {
  return firstNamed(kind === "delete" ? [...PATCHERS, ...SHELLS] : (HOST_NAMES[kind] ?? []), tools);
}

export function isFenced(kind: ToolKind, fenced: readonly Capability[]): boolean {
  return fenced.some((capability) => capability === CAPABILITY_OF[kind]);
}

/** The tools that nearly every task needs. */
export function everydayTools(tools: readonly HostTool[]): HostTool[] {
  return tools.filter(({ name }) => DUPLICATES.has(name) && !name.startsWith("web"));
}

function firstNamed(names: readonly string[], tools: readonly HostTool[]): HostTool | undefined {
  return names.map((name) => tools.find((tool) => tool.name === name)).find(Boolean);
}
