/** Starts `agent --print` for one turn: its arguments, its prompt, and the plugin that carries its MCP servers. */
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { ImagePart, Part } from "../../core/content.ts";
import { hexDigest } from "../../core/digest.ts";
import { CursorxError } from "../../core/errors.ts";
import { writePrivate } from "../../core/files.ts";
import { printable } from "../../core/printable.ts";
import type { Exit } from "../../wire/child.ts";
import type { CliProcess } from "../cli.ts";
import type { Profile } from "../profile.ts";
import { PLUGIN_FOLDER } from "../profile-folders.ts";
import type { McpServer, Mode } from "../session.ts";
import type { SessionSetup } from "../session-setup.ts";
import { requireTrust } from "../trust.ts";
import { projectFolders } from "../user-config.ts";
import type { Chat } from "./chat.ts";
import type { PickedModel } from "./model-picker.ts";

/** The model looks up an MCP tool's schema before it calls it. */
const MCP_TOOLS = ["get_mcp_tools_tool_call", "mcp_tool_call"];
const SEARCH_TOOL = "web_search_tool_call";
/** Cursor takes a plugin's name from its manifest or from its folder, so the two agree. */
const PLUGIN_NAME = PLUGIN_FOLDER;
const IMAGE_EXTENSIONS = new Map([
  ["image/png", "png"],
  ["image/jpeg", "jpg"],
  ["image/gif", "gif"],
  ["image/webp", "webp"],
]);

/** What a build of the CLI turned out not to take. Flags come and go, and an unknown one is fatal. */
export class PrintBuild {
  /** Flags, and names in `--allowed-tools`. */
  readonly #refused = new Set<string>();

  takes(word: string): boolean {
    return !this.#refused.has(word);
  }

  /** `--allowed-tools` must take all of `MCP_TOOLS`, or the host's tools could be removed along with Cursor's. */
  get removesBuiltIns(): boolean {
    return ["--allowed-tools", ...MCP_TOOLS].every((word) => this.takes(word));
  }

  /** Notes which of `args` a process refused, and returns whether there were any. It has then sent no prompt. */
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

/** What a turn's process is started from. */
export interface LaunchState extends SessionSetup {
  build: PrintBuild;
  chat: Chat;
  model: PickedModel;
  mode: Mode;
}

export interface Launched {
  child: CliProcess;
  args: string[];
  /** A notice for each image that the model will not see. */
  imageNotices: string[];
}

export async function launch(state: LaunchState, parts: readonly Part[], signal: AbortSignal): Promise<Launched> {
  const { cli, options, profile, chat } = state;
  const { cwd, credentials, mcpServers = [], hooks } = options;
  await chat.requireStored();
  // A project can gain hooks between two turns.
  await requireTrust(cli.env, options);
  const { text, images, imageNotices } = await composePrompt(state, parts);
  const plugin = mcpServers.length > 0 ? await writePlugin(profile, mcpServers) : undefined;
  const args = buildArguments(state, images, plugin);
  const start = { kind: "print", args, cwd, profile, credentials, mcpServers, hooks, input: text, signal };
  return { child: await cli.start(start), args, imageNotices };
}

/** One turn's arguments. A flag that the build lacks is left out where that is safe, and otherwise this throws. */
function buildArguments(state: LaunchState, images: string[], plugin: string | undefined): string[] {
  const { build, rules, chat, model, mode } = state;
  const { cwd } = state.options;
  const optional = (flag: string, ...value: string[]): string[] => (build.takes(flag) ? [flag, ...value] : []);
  const projectHas = (file: string): boolean =>
    projectFolders(cwd).some((folder) => existsSync(join(folder, ".cursor", file)));

  const args = [
    build.require("--print", "runs a turn"),
    build.require("--output-format", "makes its output readable"),
    "stream-json",
    ...optional("--stream-partial-output"),
    build.require("--model", "chooses the model"),
    model.id,
    ...optional("--workspace", cwd),
    ...optional("--trust"),
    // Without this flag, a command left running in the background would keep the turn from ending.
    ...optional("--single-turn"),
    ...optional("--disable-project-configs"),
    ...images.flatMap((file) => ["--image", file]),
  ];
  if (projectHas("cli.json")) {
    build.require("--disable-project-configs", "keeps this project's .cursor/cli.json from replacing cursorx's rules");
  }
  if (rules.sealed && build.removesBuiltIns) {
    const search = rules.webSearch ? optional(SEARCH_TOOL) : [];
    args.push("--allowed-tools", [...MCP_TOOLS, ...search].join(","));
  }
  if (mode !== "agent") args.push(build.require("--mode", `${mode} mode needs`, "usage"), mode);
  if (chat.id) args.push(build.require("--resume", "continues a chat", "session_lost"), chat.id);
  if (plugin) {
    args.push(build.require("--plugin-dir", "is how MCP tools reach it in print mode", "tools_unavailable"), plugin);
    // Some builds load a plugin's server only with this flag, but it would approve a repository's servers too.
    if (!projectHas("mcp.json")) args.push(...optional("--approve-mcps"));
  }
  return args;
}

/** What Cursor calls one of the plugin's servers, in events and in permission rules. */
export function pluginServerId(name: string): string {
  return `plugin-${PLUGIN_NAME}-${name}`;
}

/**
 * No flag names an MCP configuration, but a plugin can hold one, and no file of the user's changes.
 * Returns its folder. That holds the servers' secrets, so remove it after the run.
 */
async function writePlugin(profile: Profile, servers: readonly McpServer[]): Promise<string> {
  const folder = join(profile.folder, PLUGIN_NAME);
  const mcpServers = Object.fromEntries(servers.map(({ name, ...entry }) => [name, entry]));
  await Promise.all([
    writePrivate(join(folder, "mcp.json"), JSON.stringify({ mcpServers })),
    writePrivate(join(folder, ".cursor-plugin", "plugin.json"), JSON.stringify({ name: PLUGIN_NAME })),
  ]);
  return folder;
}

export function removePlugin(profile: Profile): Promise<void> {
  return rm(join(profile.folder, PLUGIN_NAME), { recursive: true, force: true });
}

interface PrintPrompt {
  text: string;
  /** The files for `--image`. */
  images: string[];
  imageNotices: string[];
}

/** Stdin takes text alone. An image becomes a file, which is attached or else named for the model to read. */
async function composePrompt({ build, rules, profile }: LaunchState, parts: readonly Part[]): Promise<PrintPrompt> {
  const images: string[] = [];
  const imageNotices: string[] = [];
  const canAttach = build.takes("--image");
  const canShow = canAttach || !rules.fences("read");

  const placeImage = async ({ mimeType, data }: ImagePart): Promise<string> => {
    const bytes = Buffer.from(data, "base64");
    const extension = IMAGE_EXTENSIONS.get(mimeType.toLowerCase());
    if (!canShow || !extension) {
      const facts = `${printable(mimeType)}, ${bytes.length} bytes`;
      imageNotices.push(
        `The model cannot see an image (${facts}): this Cursor CLI has no way to show it in print mode.`,
      );
      return `[An image that cannot be shown to you: ${facts}]`;
    }
    // Named by its content, an image that is sent again takes no more room.
    const file = join(profile.folder, "images", `${hexDigest(bytes).slice(0, 16)}.${extension}`);
    await writePrivate(file, bytes);
    if (!canAttach) return `[An image. Read this file to see it: ${file}]`;
    images.push(file);
    return `[Attached image ${images.length}]`;
  };

  const pieces: string[] = [];
  for (const part of parts) pieces.push(part.type === "text" ? part.text : await placeImage(part));
  return { text: pieces.join("\n"), images, imageNotices };
}
