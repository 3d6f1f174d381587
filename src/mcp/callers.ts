/** What the server needs to know of the program that calls it: how long it waits, and what it forbids. */
import type { ClientCapabilities } from "@modelcontextprotocol/server";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { objectOrEmpty } from "../wire/json.ts";
import { readClaudeDenyRules } from "./claude-rules.ts";

export interface Caller {
  /** How long a call may take, well inside the host's own limit. */
  patienceMs: number;
  /** Whether the caller can show its user a form. */
  canAsk: boolean;
  /** Why the caller may change nothing, if that is so. */
  readOnly?: string;
  /** Reads the caller's own deny rules, in Cursor's notation. */
  denyRules?(cwd: string): Promise<string[]>;
  /** Splits a question that the caller's form would cut. The first line becomes the heading of each part. */
  splitQuestion?(question: string): string[];
  /** Adds the next step that only this host needs. */
  explain?(error: CursorxError): CursorxError;
}

/** What a client says of itself, and the `_meta` of its call. */
interface Introduction {
  name?: string;
  version?: string;
  capabilities?: ClientCapabilities;
  meta?: unknown;
}

/** Most clients give up on a call after 60 s, as did Codex before 0.177. */
const USUAL_PATIENCE_MS = 45_000;
/** Codex gives up after 300 s, whatever progress it is sent. */
const CODEX_PATIENCE_MS = 240_000;
/** Claude Code has no limit, unless its user sets `MCP_TOOL_TIMEOUT`. */
const CLAUDE_PATIENCE_MS = 600_000;
/** Claude Code's form shows four lines, each cut at the terminal's edge. This width fits a terminal of 80 columns. */
const CLAUDE_FORM = { lines: 4, columns: 72 };

/** Codex passes few variables on. For each error, this names the one that may be missing. */
const DROPPED_BY_CODEX = new Map([
  ["signed_out", "CURSOR_API_KEY"],
  ["cli_missing", "CURSOR_AGENT_PATH"],
]);

export function identifyCaller({ name = "", version = "", capabilities, meta }: Introduction, env: Env): Caller {
  const { elicitation } = capabilities ?? {};
  // A client that names no mode has forms.
  const canAsk = elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
  const turn = objectOrEmpty(meta)["x-codex-turn-metadata"];
  if (turn !== undefined || name.startsWith("codex")) return { canAsk, ...describeCodex(version, turn, env) };
  if (name === "claude-code") return { canAsk, ...describeClaude(env) };
  // A gateway between Claude Code and this server has another name, and passes the variable on.
  const behindGateway = env.CLAUDE_PROJECT_DIR ? describeClaude(env) : {};
  return { canAsk, ...behindGateway, patienceMs: USUAL_PATIENCE_MS };
}

function describeClaude(env: Env): Omit<Caller, "canAsk"> {
  const limit = Number(env.MCP_TOOL_TIMEOUT) > 0 ? Number(env.MCP_TOOL_TIMEOUT) : Infinity;
  return {
    patienceMs: Math.min(CLAUDE_PATIENCE_MS, limit * 0.75),
    denyRules: (cwd) => readClaudeDenyRules(env, cwd),
    splitQuestion: splitForClaude,
  };
}

/** Splits a question to fit the form. An arrow keeps each folded line from passing for another command. */
function splitForClaude(question: string): string[] {
  const [heading, ...text] = question.replaceAll("\t", "⇥").split("\n");
  const fold = { hard: true, wordWrap: false, trim: false };
  const lines = text.flatMap((line) =>
    Bun.wrapAnsi(line, CLAUDE_FORM.columns, fold).replaceAll("\n", "\n↪").split("\n"),
  );
  const room = CLAUDE_FORM.lines - 1;
  const count = Math.max(1, Math.ceil(lines.length / room));
  return Array.from({ length: count }, (_, index) => {
    const title = count > 1 ? `${heading} (part ${index + 1} of ${count})` : heading;
    return [title, ...lines.slice(index * room, (index + 1) * room)].join("\n");
  });
}

function describeCodex(version: string, turn: unknown, env: Env): Omit<Caller, "canAsk"> {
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
