/** What the server needs to know of the program that calls it: how long it waits, and what it forbids. */
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { objectOrEmpty } from "../wire/json.ts";
import { readClaudeDenyRules } from "./claude-rules.ts";

export interface Caller {
  /** How long a call may take, well inside the host's own limit. */
  patienceMs: number;
  /** Why it may change nothing, if it may not. */
  readOnly?: string;
  /** Its own deny rules, in Cursor's notation. */
  denyRules?(cwd: string): Promise<string[]>;
  /** Adds the next step that only this host needs. */
  explain?(error: CursorxError): CursorxError;
}

/** Most clients give up on a call after 60 s, as did Codex before 0.177. */
const USUAL_PATIENCE_MS = 45_000;
/** Codex gives up after 300 s, whatever progress it is sent. */
const CODEX_PATIENCE_MS = 240_000;
/** Claude Code has no limit, unless its user sets `MCP_TOOL_TIMEOUT`. */
const CLAUDE_PATIENCE_MS = 600_000;

/** The variables without which these errors come, since Codex passes few on. */
const DROPPED_BY_CODEX = new Map([
  ["signed_out", "CURSOR_API_KEY"],
  ["cli_missing", "CURSOR_AGENT_PATH"],
]);

/** `meta` is the `_meta` of the call. */
export function identifyCaller(client: { name: string; version: string } | undefined, meta: unknown, env: Env): Caller {
  const turn = objectOrEmpty(meta)["x-codex-turn-metadata"];
  if (turn !== undefined || client?.name.startsWith("codex")) return codex(client?.version ?? "", turn, env);
  if (client?.name !== "claude-code" && !env.CLAUDE_PROJECT_DIR) return { patienceMs: USUAL_PATIENCE_MS };
  const limit = Number(env.MCP_TOOL_TIMEOUT) > 0 ? Number(env.MCP_TOOL_TIMEOUT) : Infinity;
  return {
    patienceMs: client?.name === "claude-code" ? Math.min(CLAUDE_PATIENCE_MS, limit * 0.75) : USUAL_PATIENCE_MS,
    denyRules: (cwd) => readClaudeDenyRules(env, cwd),
  };
}

function codex(version: string, turn: unknown, env: Env): Caller {
  const isRecent = version.localeCompare("0.177", "en", { numeric: true }) >= 0;
  return {
    patienceMs: isRecent ? CODEX_PATIENCE_MS : USUAL_PATIENCE_MS,
    readOnly: objectOrEmpty(turn).sandbox_mode === "read-only" ? "Codex's sandbox is read-only" : undefined,
    explain(error) {
      const name = DROPPED_BY_CODEX.get(error.code);
      if (!name || env[name]) return error;
      const step = `If the user has set ${name}, Codex has not passed it on: add env_vars = ["${name}"] to this server's [mcp_servers.NAME] in Codex's config.toml.`;
      return new CursorxError(error.code, error.message, { hint: [error.hint, step].filter(Boolean).join(" ") });
    },
  };
}
