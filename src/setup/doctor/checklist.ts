/** What a check can find, and the list that runs checks and keeps their findings fit to publish. */
import { CursorxError, type ErrorCode } from "../../core/errors.ts";
import type { Backend } from "../../core/settings.ts";

/** Each check's title, by its id. The ids are public: scripts match on them. */
export const TITLES = {
  settings: "Settings",
  "cursor-config": "Cursor's configuration",
  tools: "Who runs the tools",
  hooks: "Claude Code's hooks",
  state: "State folder",
  "store-path": "Session store's path",
  temp: "Temp folder",
  git: "Git, for undo",
  pi: "Pi's extension",
  opencode: "OpenCode's plugin",
  codex: "Codex",
  claude: "Claude Code",
  "codex-mcp": "Codex delegates",
  "claude-mcp": "Claude Code delegates",
  failures: "Recent failures",
  cli: "Cursor CLI",
  version: "CLI version",
  login: "Login",
  acp: "ACP handshake",
  models: "Models",
  mcp: "MCP contact",

  "model-choice": "Model and tier",
  streaming: "Streaming",
  instructions: "Host's instructions",
  rules: "Rules in AGENTS.md",
  "tool-image": "Tool result, image",
  "context-size": "Size of the context",
  "tool-inline": "Tool result, same turn",
  "tool-by-prompt": "Tool result, next turn",
  "host-edit": "Host's edit tool",
  "web-search": "Web search",
  "deny-search": "Deny rule: grep, glob",
  "fence-read": "Denied: read outside",
  "fence-search": "Denied: grep a project",
  "fence-write": "Denied: write",
  "fence-temp": "Denied: temp write",
  "fence-delete": "Denied: delete",
  "fence-shell": "Denied: shell",
  "fence-subagent": "Denied: subagent write",
  "fence-other": "Denied: other calls",
} as const;

export type CheckId = keyof typeof TITLES;

/** Only `failed` fails the run. `inconclusive` ran and proved nothing, and `skipped` did not run. */
const STATUSES = ["passed", "warning", "failed", "inconclusive", "skipped"] as const;
export type CheckStatus = (typeof STATUSES)[number];

export interface Finding {
  status: CheckStatus;
  detail: string;
  /** The user's next step. */
  hint?: string;
  /** Set when an error decided it. */
  code?: ErrorCode;
}

export interface Check extends Finding {
  id: CheckId;
  title: string;
  /** Set on a live check. */
  backend?: Backend;
}

export const UPDATE_HINT = "Run `cursor-agent update`. If that does not help, report it with the output of --json.";

export function passed(detail: string): Finding {
  return { status: "passed", detail };
}

export function warning(detail: string, hint: string): Finding {
  return { status: "warning", detail, hint };
}

export function failed(detail: string, hint: string): Finding {
  return { status: "failed", detail, hint };
}

export function inconclusive(detail: string): Finding {
  return { status: "inconclusive", detail };
}

export function skipped(reason: string): Finding {
  return { status: "skipped", detail: reason };
}

export function count(checks: Check[], status: CheckStatus): number {
  return checks.filter((check) => check.status === status).length;
}

/** Such as "9 passed, 2 skipped". */
export function summariseChecks(checks: Check[]): string {
  return STATUSES.filter((status) => count(checks, status) > 0)
    .map((status) => `${count(checks, status)} ${status === "warning" ? "with a warning" : status}`)
    .join(", ");
}

export interface ChecklistOptions {
  /** Makes a text fit to publish. */
  censor: (text: string) => string;
  onCheck?: (check: Check) => void;
  signal?: AbortSignal;
  backend?: Backend;
}

/** Runs checks so that none can crash the run, and none fails for the fault of another. */
export class Checklist {
  readonly checks: Check[] = [];

  constructor(private readonly options: ChecklistOptions) {}

  /** Skips the check unless those that it `needs` went well. Rejects only when the run is interrupted. */
  async run(id: CheckId, needs: CheckId[], examine: () => Finding | Promise<Finding>): Promise<void> {
    this.options.signal?.throwIfAborted();
    const obstacle = this.obstacleTo(needs);
    this.note(id, obstacle ? skipped(obstacle) : await Promise.try(examine).catch(toFinding));
  }

  /** What an interrupted check found is void, so this throws then. */
  note(id: CheckId, { status, detail, hint, code }: Finding): void {
    const { censor, onCheck, signal, backend } = this.options;
    signal?.throwIfAborted();
    const check = { id, title: TITLES[id], backend, status, detail: censor(detail), hint: hint && censor(hint), code };
    this.checks.push(check);
    onCheck?.(check);
  }

  /** Those of `ids` that have no finding yet. */
  open(ids: readonly CheckId[]): CheckId[] {
    return ids.filter((id) => !this.checks.some((check) => check.id === id));
  }

  hasPassed(id: CheckId): boolean {
    return this.checks.some((check) => check.id === id && check.status === "passed");
  }

  /** Names the failure that is in the way of whatever needs these checks. */
  obstacleTo(needs: CheckId[]): string | undefined {
    const unmet = this.checks.find(({ id, status }) => needs.includes(id) && ["failed", "skipped"].includes(status));
    return unmet?.status === "failed" ? `Skipped, because "${unmet.title}" failed.` : unmet?.detail;
  }
}

export function toFinding(thrown: unknown): Finding {
  const { code, message, hint } = CursorxError.from(thrown);
  // Many errors send the user to the doctor, who is already here.
  const goesInCircles = !hint || hint.includes("cursorx doctor");
  return { status: "failed", detail: message, hint: goesInCircles ? suggestNextStep(code) : hint, code };
}

function suggestNextStep(code: CursorxError["code"]): string {
  if (code === "timeout") return "Check your network, and HTTPS_PROXY if you are behind a proxy.";
  if (code === "tools_unavailable") return "Run `cursor-agent update`, or try the other `backend`.";
  const ofTheBuild = ["crashed", "protocol", "fence_breached", "failed"].includes(code);
  return ofTheBuild ? UPDATE_HINT : "Correct that, and run `cursorx doctor` again.";
}
