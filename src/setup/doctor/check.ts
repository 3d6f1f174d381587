import type { ErrorCode } from "../../core/errors.ts";
import type { Backend } from "../../core/settings.ts";

/** Each check's title, by its id. The ids are public: scripts match on them. */
export const TITLES = {
  settings: "Settings",
  "cursor-config": "Cursor's configuration",
  state: "State folder",
  temp: "Temp folder",
  pi: "Pi's extension",
  opencode: "OpenCode's plugin",
  cli: "Cursor CLI",
  version: "CLI version",
  login: "Login",
  acp: "ACP handshake",
  models: "Models",
  mcp: "MCP contact",

  "model-choice": "Model and tier",
  streaming: "Streaming",
  "tool-inline": "Tool result, inline",
  "tool-by-prompt": "Tool result, by prompt",
  "host-edit": "Host's edit tool",
  "fence-read": "Fence: read outside",
  "fence-write": "Fence: workspace write",
  "fence-temp": "Fence: temp write",
  "fence-delete": "Fence: delete",
  "fence-shell": "Fence: shell",
  "fence-subagent": "Fence: subagent write",
  "fence-other": "Fence: other calls",
} as const;

export type CheckId = keyof typeof TITLES;

/** Only `failed` fails the run. `inconclusive` ran and proved nothing, and `skipped` did not run. */
const STATUSES = ["passed", "warning", "failed", "inconclusive", "skipped"] as const;
export type Status = (typeof STATUSES)[number];

export interface Finding {
  status: Status;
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

export function count(checks: Check[], status: Status): number {
  return checks.filter((check) => check.status === status).length;
}

/** Such as "9 passed, 2 skipped". */
export function tally(checks: Check[]): string {
  return STATUSES.filter((status) => count(checks, status) > 0)
    .map((status) => `${count(checks, status)} ${status === "warning" ? "with a warning" : status}`)
    .join(", ");
}
