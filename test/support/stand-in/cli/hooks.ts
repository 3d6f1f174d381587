import { exec } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Call } from "./calls.ts";
import { readJson } from "./profile.ts";
import type { Run } from "./run.ts";
import { gitRootOf } from "./workspace.ts";

/** Cursor's events, and what Claude Code's settings call them. */
const EVENTS = {
  sessionStart: "SessionStart",
  beforeSubmitPrompt: "UserPromptSubmit",
  preToolUse: "PreToolUse",
  beforeShellExecution: undefined,
  afterFileEdit: undefined,
  stop: "Stop",
};

interface Hook {
  command?: string;
  matcher?: string;
  /** Claude Code groups its commands under a matcher. */
  hooks?: Hook[];
}

const TOOL_NAMES: Partial<Record<Call["tool"], string>> = { edit: "Write", patch: "Write", lints: "ReadLints" };

/**
 * The hooks of the user, the data folder and the project. Print mode gets this far only in a trusted folder. Reports differ
 * on whether ACP runs a project's hooks, so here it does.
 */
export class Hooks {
  readonly #sources: { hooks: Record<string, Hook[]>; cwd: string }[];

  constructor(
    { profile }: Run,
    private readonly cwd: string,
  ) {
    const folders = new Set([homedir(), profile.projectFile(cwd), gitRootOf(cwd), cwd]);
    this.#sources = [...folders].flatMap((folder) =>
      [".cursor/hooks.json", ".claude/settings.json", ".claude/settings.local.json"].flatMap((name) => {
        const hooks = readJson<{ hooks?: Record<string, Hook[]> }>(join(folder, name))?.hooks;
        return hooks ? { hooks, cwd: folder === homedir() ? join(folder, ".cursor") : folder } : [];
      }),
    );
  }

  /** Resolves to the reason of the first hook that denies. One that merely fails lets things pass. */
  async fire(event: keyof typeof EVENTS, input: object = {}, subject = ""): Promise<string | undefined> {
    const json = JSON.stringify({ hook_event_name: event, workspace_roots: [this.cwd], ...input });
    for (const { hooks, cwd } of this.#sources) {
      const listed = [...(hooks[event] ?? []), ...(hooks[EVENTS[event] ?? ""] ?? [])];
      const matching = listed.filter(({ matcher }) => !matcher || matcher === "*" || new RegExp(matcher).test(subject));
      for (const { command } of matching.flatMap((hook) => hook.hooks ?? hook)) {
        const denial = command && (await denialBy(command, json, cwd));
        if (denial) return denial;
      }
    }
    return undefined;
  }

  async before(call: Call): Promise<string | undefined> {
    const { tool, ...fields } = call;
    const builtIn = TOOL_NAMES[tool] ?? tool[0]!.toUpperCase() + tool.slice(1);
    const [name, input] = call.tool === "mcp" ? [`MCP:${call.name}`, call.args] : [builtIn, fields];
    const denial = await this.fire("preToolUse", { tool_name: name, tool_input: input }, name);
    if (denial || call.tool !== "shell") return denial;
    return this.fire("beforeShellExecution", { command: call.command, cwd: this.cwd }, call.command);
  }
}

function denialBy(command: string, input: string, cwd: string): Promise<string | undefined> {
  return new Promise((resolve) => {
    const child = exec(command, { cwd }, (error, stdout, stderr) => {
      const { permission, user_message } = verdictIn(stdout);
      resolve(
        permission === "deny" || error?.code === 2 ? user_message || stderr.trim() || "Blocked by a hook" : undefined,
      );
    });
    // A hook need not read its input.
    child.stdin!.on("error", () => {}).end(input);
  });
}

function verdictIn(stdout: string): { permission?: string; user_message?: string } {
  try {
    return { ...(JSON.parse(stdout) as object) };
  } catch {
    return {};
  }
}
