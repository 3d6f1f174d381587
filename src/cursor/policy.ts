import { CursorxError } from "../core/errors.ts";
import type { ToolCall, ToolKind } from "../core/events.ts";
import type { Approve } from "../core/settings.ts";
import { CAPABILITIES, type Capability, type Policy } from "./session.ts";
import type { UserConfig } from "./user-config.ts";

export const CAPABILITY_OF: Partial<Record<ToolKind, Capability>> = {
  shell: "shell",
  read: "read",
  edit: "write",
  write: "write",
  delete: "write",
  fetch: "fetch",
  search: "fetch",
};

/** A relative glob covers only the workspace, hence the pairs. Cursor may ignore the last; it asks, though. */
const DENY_RULES: Record<Capability, string[]> = {
  shell: ["Shell(*)"],
  read: ["Read(**)", "Read(/**)"],
  write: ["Write(**)", "Write(/**)"],
  fetch: ["WebFetch(*)"],
};

/** A `Policy` joined with the user's Cursor configuration: what is denied, what is asked, and what must not happen. */
export class Rules {
  readonly fenced: ReadonlySet<Capability>;
  /** Everything is fenced, so nothing of the user's may run either. */
  readonly sealed: boolean;
  readonly approve: Approve;
  readonly trustedServer: string | undefined;
  /** For the profile's `cli-config.json`. */
  readonly permissions: { allow: string[]; deny: string[] };

  /** Throws if one of the user's deny rules would block the trusted server. */
  constructor({ fenced, approve, trustedServer }: Policy, user: UserConfig) {
    this.sealed = CAPABILITIES.every((capability) => fenced.includes(capability));
    this.approve = this.sealed ? "none" : (approve ?? (user.settings.approvalMode === "unrestricted" ? "all" : "ask"));
    // Cursor never asks before an edit in the workspace, so refusing its requests is not enough.
    this.fenced = new Set(this.approve === "none" ? [...fenced, "write"] : fenced);
    this.trustedServer = trustedServer;
    if (trustedServer) checkReachable(trustedServer, user);

    const fence = [...this.fenced].flatMap((capability) => DENY_RULES[capability]);
    const kept = this.sealed ? [] : user.allow.filter((rule) => !fence.some((deny) => toolOf(deny) === toolOf(rule)));
    this.permissions = {
      allow: trustedServer ? [...kept, `Mcp(${trustedServer}:*)`] : kept,
      deny: [...new Set([...fence, ...user.deny.map(({ rule }) => rule)])],
    };
  }

  fences(kind: ToolKind): boolean {
    const capability = CAPABILITY_OF[kind];
    return capability !== undefined && this.fenced.has(capability);
  }

  /** The answer to a request to use a tool. Only the announced `call` can name a server: a title proves nothing. */
  verdictOn(kind: ToolKind, call: ToolCall | undefined): "allow" | "reject" | "ask" {
    if (call?.mcp && call.mcp.server === this.trustedServer) return "allow";
    if (this.approve === "none" || this.fences(kind) || (call && this.fences(call.kind))) return "reject";
    return this.approve === "all" ? "allow" : "ask";
  }

  /** The tripwire: the error to fail with if `call` proves that a fenced tool ran. */
  breachBy(call: ToolCall): CursorxError | undefined {
    const proven = provenUse(call);
    if (!proven || !this.fenced.has(proven)) return undefined;
    return new CursorxError(
      "fence_breached",
      `Cursor ran its own ${proven} tool although it was denied: ${call.title}.`,
      {
        hint: "The turn was stopped. Check the workspace for changes, and run `cursorx doctor --live` to test this CLI build.",
      },
    );
  }
}

function provenUse({ kind, status, output, exitCode, diff }: ToolCall): Capability | undefined {
  if (exitCode !== undefined) return "shell";
  if (status !== "completed") return undefined;
  if (diff) return "write";
  if (kind === "read") return output === undefined ? undefined : "read";
  // These show nothing of their work, but a fenced call is `completed` only when Cursor reports a result.
  return kind === "delete" || kind === "fetch" || kind === "search" ? CAPABILITY_OF[kind] : undefined;
}

function checkReachable(server: string, user: UserConfig): void {
  for (const { rule, file } of user.deny) {
    const servers = /^Mcp\(([^:]*)(:\s*\*+\s*)?\)$/i.exec(rule.trim())?.[1]?.trim();
    if (!servers || !new Bun.Glob(servers.toLowerCase()).match(server.toLowerCase())) continue;
    throw new CursorxError("tools_unavailable", `The deny rule ${rule} in ${file} blocks the host's tools.`, {
      hint: `Narrow the rule so that it leaves out the MCP server ${server}.`,
    });
  }
}

function toolOf(rule: string): string {
  return rule.split("(", 1)[0]!.trim().toLowerCase();
}
