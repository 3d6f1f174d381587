import { existsSync } from "node:fs";
import { join } from "node:path";
import { CursorxError } from "../../core/errors.ts";
import type { Exit } from "../../wire/child.ts";
import type { Rules } from "../policy.ts";
import type { Mode } from "../session.ts";
import { projectFolders } from "../user-config.ts";

/** What a build of the CLI turned out not to take. Flags come and go, and an unknown one is fatal. */
export class PrintBuild {
  /** Flags, and names in `--allowed-tools`. */
  readonly #refused = new Set<string>();

  takes(word: string): boolean {
    return !this.#refused.has(word);
  }

  /** Whether the process refused any of `args`, as it does before it sends a prompt. */
  learnFrom({ stderr }: Exit, args: string[]): boolean {
    const flag = /unknown option '(--[\w-]+)/.exec(stderr)?.[1];
    const tools = /Invalid --allowed-tools value\(s\): ([\w, ]+)/.exec(stderr)?.[1]?.split(/, */);
    const words = args.flatMap((arg) => arg.split(","));
    const refused = (flag ? [flag] : (tools ?? [])).filter((word) => words.includes(word));
    for (const word of refused) this.#refused.add(word);
    return refused.length > 0;
  }

  /** Returns `flag`, for a run that cannot go on without it. `need` completes "which …". */
  require(flag: string, need: string, code: CursorxError["code"] = "protocol"): string {
    if (this.takes(flag)) return flag;
    throw new CursorxError(code, `This Cursor CLI has no ${flag}, which ${need}.`, {
      hint: "Run `cursor-agent update`, or use the acp backend.",
    });
  }
}

export interface RunOptions {
  cwd: string;
  model: string;
  mode: Mode;
  rules: Rules;
  chat: string | undefined;
  plugin: string | undefined;
  images: string[];
}

/** The model looks up an MCP tool's schema before it calls it. */
const MCP_TOOLS = ["get_mcp_tools_tool_call", "mcp_tool_call"];

/** One turn's arguments. A flag that the build lacks is left out where that is safe, and otherwise this throws. */
export function argumentsOf(
  { cwd, model, mode, rules, chat, plugin, images }: RunOptions,
  build: PrintBuild,
): string[] {
  const optional = (flag: string, ...value: string[]): string[] => (build.takes(flag) ? [flag, ...value] : []);
  const projectHas = (file: string): boolean =>
    projectFolders(cwd).some((folder) => existsSync(join(folder, ".cursor", file)));

  const args = [
    build.require("--print", "runs a turn"),
    ...[build.require("--output-format", "makes its output readable"), "stream-json"],
    ...optional("--stream-partial-output"),
    ...[build.require("--model", "chooses the model"), model],
    ...optional("--workspace", cwd),
    ...optional("--trust"),
    // Else a command left running in the background would keep the turn from ending.
    ...optional("--single-turn"),
    ...optional("--disable-project-configs"),
    ...images.flatMap((file) => ["--image", file]),
  ];
  if (projectHas("cli.json")) {
    build.require("--disable-project-configs", "keeps this project's .cursor/cli.json from replacing cursorx's rules");
  }
  if (rules.sealed && removesBuiltIns(build)) args.push("--allowed-tools", MCP_TOOLS.join(","));
  if (mode !== "agent") args.push(build.require("--mode", `${mode} mode needs`, "usage"), mode);
  if (chat) args.push(build.require("--resume", "continues a chat", "session_lost"), chat);
  if (plugin) {
    args.push(build.require("--plugin-dir", "is how MCP tools reach it in print mode", "tools_unavailable"), plugin);
    // Some builds load a plugin's server only with this flag, but it would approve a repository's servers too.
    if (!projectHas("mcp.json")) args.push(...optional("--approve-mcps"));
  }
  return args;
}

/** With only part of the list, the host's tools could be removed along with Cursor's. */
export function removesBuiltIns(build: PrintBuild): boolean {
  return ["--allowed-tools", ...MCP_TOOLS].every((word) => build.takes(word));
}
