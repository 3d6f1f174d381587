import { resolve } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { ToolCall, ToolKind } from "../core/events.ts";
import { isWithin, realDirectory } from "../core/folders.ts";
import type { Approve } from "../core/settings.ts";
import { objectOrEmpty } from "../wire/json.ts";
import { checkRules, matchesName, parseRule, type RulePlace, spellOut, widenDenials } from "./permission-rules.ts";
import { type Capability, isSealed, type Policy } from "./session.ts";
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

/**
 * The rules that cover a whole capability. A relative glob covers only the workspace, hence the pairs.
 * Cursor may ignore a deny rule for `WebFetch`, but it then asks first.
 */
export const RULES_FOR: Record<Capability, string[]> = {
  shell: ["Shell(*)"],
  read: ["Read(**)", "Read(/**)"],
  write: ["Write(**)", "Write(/**)"],
  fetch: ["WebFetch(*)"],
};

/** What a session's rules depend on besides its policy. */
export interface Surroundings {
  user: UserConfig;
  /** Where the policy's own rules are read. */
  place: RulePlace;
  /** The user's and the project's MCP servers, if they are to stay off. */
  barredServers: readonly string[];
  /** Where a sealed session's searches may find something. The first is its workspace. */
  privateFolders: readonly string[];
}

/** A `Policy` joined with the user's Cursor configuration: what is denied, what is asked, and what must not happen. */
export class Rules {
  readonly fenced: ReadonlySet<Capability>;
  /** Everything is fenced, so nothing of the user's may run either. */
  readonly sealed: boolean;
  readonly approve: Approve;
  readonly trustedServer: string | undefined;
  readonly webSearch: boolean;
  /** For the profile's `cli-config.json`. */
  readonly permissions: { allow: string[]; deny: string[] };
  readonly sandbox: unknown;

  /** Throws if a rule is malformed, or if one of the user's deny rules would block the trusted server. */
  constructor(
    policy: Policy,
    private readonly surroundings: Surroundings,
  ) {
    const { fenced, approve, trustedServer, allow = [], deny = [] } = policy;
    const { user } = surroundings;
    const sandbox = objectOrEmpty(user.settings.sandbox);
    checkRules([...allow, ...deny]);
    if (trustedServer) checkReachable(trustedServer, user);
    this.trustedServer = trustedServer;
    this.webSearch = policy.webSearch ?? false;
    this.sealed = isSealed(policy);
    this.approve = this.sealed ? "none" : (approve ?? (user.settings.approvalMode === "unrestricted" ? "all" : "ask"));

    // Cursor asks neither before an edit in the workspace nor before a sandboxed command, so refusing is not enough.
    const unasked: Capability[] = sandbox.mode === "enabled" ? ["write", "shell"] : ["write"];
    this.fenced = new Set(this.approve === "none" ? [...fenced, ...unasked] : fenced);
    const boundary = this.sealed && { readBoundary: "workspace" };
    this.sandbox = this.approve === "none" ? { ...sandbox, mode: "disabled", ...boundary } : user.settings.sandbox;
    this.permissions = this.#buildPermissions(allow, deny);
  }

  fences(kind: ToolKind): boolean {
    const capability = CAPABILITY_OF[kind];
    return capability !== undefined && this.fenced.has(capability) && !this.#grants(kind);
  }

  /** The answer to a request to use a tool. Only the announced `call` can name a server: a title proves nothing. */
  verdictOn(kind: ToolKind, call: ToolCall | undefined): "allow" | "reject" | "ask" {
    if (call?.mcp && call.mcp.server === this.trustedServer) return "allow";
    if (this.#grants(kind)) return "allow";
    if (this.approve === "none" || this.fences(kind) || (call && this.fences(call.kind))) return "reject";
    return this.approve === "all" ? "allow" : "ask";
  }

  /** The tripwire: the error to fail with if `call` proves that a fenced tool ran. */
  breachBy(call: ToolCall): CursorxError | undefined {
    const offence = this.#findOffence(call);
    if (!offence) return undefined;
    return new CursorxError("fence_breached", `Cursor ${offence} although it was denied: ${call.title}.`, {
      hint: "The turn was stopped. Check the workspace for changes, and run `cursorx doctor --live` to test this CLI build.",
    });
  }

  #grants(kind: ToolKind): boolean {
    return kind === "search" && this.webSearch;
  }

  #buildPermissions(allow: readonly string[], deny: readonly string[]): Rules["permissions"] {
    const { user, place, barredServers } = this.surroundings;
    const fence = [...this.fenced].flatMap((capability) => RULES_FOR[capability]);
    const fencedTools = fence.map((rule) => parseRule(rule).tool);
    const wanted = this.sealed ? [] : [...user.allow, ...allow.flatMap((rule) => spellOut(rule, place))];
    const allowed = wanted.filter((rule) => !fencedTools.includes(parseRule(rule).tool));
    const barred = barredServers.map((server) => `Mcp(${server}:*)`);
    const denied = [
      ...user.deny.flatMap(({ spellings }) => spellings),
      ...deny.flatMap((rule) => spellOut(rule, place)),
    ];
    return {
      allow: this.trustedServer ? [...allowed, `Mcp(${this.trustedServer}:*)`] : allowed,
      deny: widenDenials([...fence, ...barred, ...denied]),
    };
  }

  #findOffence(call: ToolCall): string | undefined {
    const proven = provenUse(call);
    if (proven === "fetch" && this.#grants(call.kind)) return undefined;
    if (proven) return this.fenced.has(proven) ? `ran its own ${proven} tool` : undefined;
    if (call.status !== "completed") return undefined;
    if (call.mcp && this.#bars(call.mcp.server)) return `used the MCP server ${call.mcp.server}`;
    if (this.sealed && call.hits && this.#isOutside(call.arguments.path)) return "searched outside its folder";
    return undefined;
  }

  #bars(server: string): boolean {
    return server !== this.trustedServer && (this.sealed || this.surroundings.barredServers.includes(server));
  }

  #isOutside(path: unknown): boolean {
    if (typeof path !== "string") return false;
    const folders = this.surroundings.privateFolders;
    const whole = resolve(folders[0]!, path);
    return path.startsWith("~") || !folders.some((folder) => isWithin(folder, realDirectory(whole) ?? whole));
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
  const blocks = (spelling: string): boolean => {
    const { tool, pattern } = parseRule(spelling);
    return tool === "mcp" && matchesName(pattern.replace(/:\s*\*+$/, ""), server);
  };
  for (const { rule, file, spellings } of user.deny) {
    if (!spellings.some(blocks)) continue;
    throw new CursorxError("tools_unavailable", `The deny rule ${rule} in ${file} blocks the host's tools.`, {
      hint: `Narrow the rule so that it leaves out the MCP server ${server}.`,
    });
  }
}
