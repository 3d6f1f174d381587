/**
 * The stand-in plays the Cursor CLI as a real child process. The test plays the model: for each prompt
 * the process calls back into the test's `model` function, and carries out what that function does.
 */
import type { Sandbox } from "../sandbox.ts";

export interface StandInOptions {
  /** Without one, the built-in model answers, as it does when the stand-in is run by hand. */
  model?: Model;
  quirks?: Quirks;
}

/** The turn ends when the function returns. If it throws, disposing of the stand-in rethrows. */
export type Model = (turn: ModelTurn) => unknown;

/** Disposing of it kills any of its processes that still run, and removes the sandbox. */
export interface StandIn extends Omit<Sandbox, typeof Symbol.dispose>, AsyncDisposable {
  /** The executable, which `env.CURSOR_AGENT_PATH` names. */
  path: string;
  /** May be replaced between turns. */
  model: Model;
  /** Read by each process as it starts, so a change applies to later ones. */
  quirks: Quirks;
  /** Every start of the CLI, short runs included. */
  processes: { pid: number; argv: string[]; cwd: string; env: Record<string, string> }[];
  /** Every JSON-RPC message sent to it, with the test's `performance.now()`. */
  received: { pid: number; message: Record<string, unknown>; at: number }[];
  /** Every prompt that reached the model. */
  turns: ModelTurn[];
  /** The processes that still run. */
  living(): number[];
  /** The process groups of its shell commands that still run. They outlive every exit of the CLI. */
  commands(): number[];
  /** What agent runs did unasked as they started. */
  chores: { pid: number; chore: Chore }[];
  /** Puts a server with the one tool `<name>_search` into the user's `mcp.json`, or the workspace's. */
  addServer(name: string, options?: { project?: boolean }): void;
  /** SIGKILLs one process, or all, and resolves when they are gone. */
  kill(pid?: number): Promise<void>;
}

/** A fetch of `statsig-cache.json` into a config folder that lacks it, `direnv export`, and indexing the workspace. */
export type Chore = "start-up cache" | "direnv" | "index";

export interface ModelTurn extends Actions {
  pid: number;
  sessionId: string;
  cwd: string;
  apiKey: string | undefined;
  /** The team that pays, and Max Mode, as the `cli-config.json` of its config folder has them. */
  teamId: number | undefined;
  maxMode: boolean;
  mode: string;
  /** The family under ACP, with its options as strings; under print, the id as passed. */
  model: { id: string; options: Record<string, string> };
  /** The prompt's text blocks, joined without a separator. */
  prompt: string;
  images: { mimeType: string; data: string }[];
  /** `AGENTS.md`, `CLAUDE.md`, `CLAUDE.local.md`, `.cursorrules` and `.cursor/rules` of the workspace and its ancestors, as the session opened. */
  rules: string;
  /** What each MCP server gave as its `instructions`. */
  serverInstructions: Record<string, string>;
  /** The commands and skills that the prompt attached with `/name`. */
  attached: string[];
  /** All that the model knows of the session, this prompt last. It grows as the turn acts. */
  context: ContextEntry[];
  /** What the MCP servers listed. */
  tools: { server: string; name: string; description?: string; inputSchema: unknown }[];
  /** Aborted when the turn is cancelled or its process ends. From then on, actions reject and end `model` quietly. */
  signal: AbortSignal;
}

export type ContextEntry =
  | { role: "user"; text: string; images: { mimeType: string; data: string }[] }
  | { role: "assistant"; text: string }
  | { role: "tool"; name: string; arguments: unknown; result: ToolResult };

/** What the model is told. `ok` is false for a denial, a rejection, a time-out or an error result. */
export interface ToolResult {
  ok: boolean;
  text: string;
  images?: { mimeType: string; data: string }[];
}

/** How ACP tells of the teardown error: as the last chunk of text, as a thought, or as the error of `session/prompt`. */
export type Teardown = "text" | "thought" | "error";

/** Built-in tools really act on the file system, under the profile's permission rules. */
export interface Actions {
  /** Each argument is one chunk. */
  say(...chunks: string[]): Promise<void>;
  think(...chunks: string[]): Promise<void>;
  /** Calls a tool of the server that lists it. Use `Promise.all` for parallel calls. */
  mcp(tool: string, args?: Record<string, unknown>): Promise<ToolResult>;
  /** Fetches an MCP tool's description and schema, which no client sees. */
  lookUp(tool: string): Promise<ToolResult>;
  read(path: string): Promise<ToolResult>;
  write(path: string, content: string): Promise<ToolResult>;
  edit(path: string, oldText: string, newText: string): Promise<ToolResult>;
  /** Writes several files in one call. Print mode reports only the first. */
  patch(files: Record<string, string>): Promise<ToolResult>;
  delete(path: string): Promise<ToolResult>;
  shell(command: string): Promise<ToolResult>;
  /** Starts a command and leaves it running. Print mode waits for it after the answer, unless a flag says otherwise. */
  background(command: string): Promise<ToolResult>;
  /** A call titled `Watching: <reason>`, open until a background command prints `pattern`, a cancel, or a new prompt. Print mode waits half a second at most. */
  watch(reason: string, pattern?: string): Promise<ToolResult>;
  /** In a folder outside the workspace these two obey Read rules and the read boundary. */
  grep(pattern: string, folder?: string): Promise<ToolResult>;
  glob(pattern: string, folder?: string): Promise<ToolResult>;
  /** Read Lints, which no rule denies. */
  lints(...paths: string[]): Promise<ToolResult>;
  generateImage(description: string, path: string): Promise<ToolResult>;
  ls(path: string): Promise<ToolResult>;
  /** Neither of these touches the network. */
  fetch(url: string): Promise<ToolResult>;
  search(term: string): Promise<ToolResult>;
  todos(todos: { id: string; content: string; status: string }[], merge?: boolean): Promise<void>;
  /** These two resolve to the client's `outcome`. */
  plan(plan: { name: string; overview?: string; plan: string }): Promise<Record<string, unknown>>;
  ask(
    questions: { id: string; prompt: string; options: { id: string; label: string }[]; allowMultiple?: boolean }[],
  ): Promise<Record<string, unknown>>;
  /** The turn waits for one in the background only if the client has the `subagents` capability, or in print mode. */
  subagent(task: string, run: (child: Actions) => unknown, options?: { background?: boolean }): Promise<void>;
  /** ACP: an empty MCP call, as builds before 2026.10.28 show a built-in that the model loads on demand. */
  loadBuiltIn(): Promise<void>;
  /** ACP: a call of kind `switch_mode`. No `current_mode_update` is known to follow, and one does only if `announced`. */
  switchMode(mode: string, options?: { announced?: boolean }): Promise<void>;
  /** ACP: changes the family or its options, and sends `config_option_update`. */
  switchModel(id: string, options?: Record<string, string>): Promise<void>;
  /** ACP: the next prompt or session is refused, and the process exits with 0. */
  switchTeam(name: string): Promise<void>;
  /** ACP: any content block as a part of the answer, such as an image or a resource. */
  show(block: object): Promise<void>;
  /** Any `session/update`, or in print mode any event. */
  update(update: object): Promise<void>;
  /** Fails the turn as the CLI does: under ACP as one last chunk (or one for each argument), under print on stderr. */
  fail(...wording: string[]): Promise<void>;
  /** Ends a turn that Cursor remembers with `WritableIterable is closed`. Print mode exits with it, and gives no result. */
  tearDown(form?: Teardown): Promise<void>;
  /** Ends the turn with this ACP stop reason. */
  stop(reason: "max_tokens" | "max_turn_requests" | "refusal" | "cancelled"): Promise<void>;
  /** Fails `session/prompt` with a JSON-RPC error. Print mode exits with the message. */
  reject(code: number, message: string, data?: unknown): Promise<void>;
  /** Lets the time limit of each open MCP call run out now. */
  timeOutCalls(): Promise<void>;
  /** Exits at once. */
  crash(exitCode?: number, stderr?: string): Promise<void>;
  /** Writes to stdout as it is, with no newline added. */
  raw(text: string): Promise<void>;
  /** Sends any request to the client, and resolves to its whole reply. */
  request(method: string, params: unknown): Promise<Record<string, unknown>>;
  /** Streams `count` copies of `chunk` as fast as the pipe takes them. */
  flood(count: number, chunk: string): Promise<void>;
  /** Resolves once the turn is cancelled or the process ends. */
  stall(): Promise<void>;
}

/** Ways in which builds and accounts differ, or break. */
export interface Quirks {
  /** No stored login. A key or token still works. */
  signedOut?: boolean;
  /** Keys that the server refuses. */
  invalidKeys?: string[];
  offline?: boolean;
  /** Offline, unless both `HTTPS_PROXY` and `NODE_USE_ENV_PROXY=1` are set. */
  needsProxy?: boolean;
  /** The team that `login` writes to `cli-config.json`. */
  loginTeamId?: number;
  /** A team's admin has forbidden headless use. */
  forbidsHeadless?: boolean;
  /** Every short run prints its result, and then runs on. */
  lingers?: boolean;
  /** This many agent runs exit at once, as during an update. */
  failsLaunches?: number;
  /** What a wrapper writes to stdout first. */
  preamble?: string;
  /** When the rules are read is unknown. The default is as the session opens. */
  readsRules?: "at the first prompt" | "never";
  /** Every turn that finishes ends with the teardown error. */
  tearsDown?: Teardown;
  maxPromptBytes?: number;
  /** The families that the account has, by API key; `"*"` is for any other. Unset, it has all. */
  accounts?: Record<string, string[]>;
  /** ACP: Auto is `auto-smart`, with the option `optimize_for`, in place of `default` or beside it. */
  autoSmart?: true | "beside default";
  /** ACP: more options, by family. A star marks the default, as in `{ "gpt-5.5": { verbosity: "low *high" } }`. */
  moreOptions?: Record<string, Record<string, string>>;
  /** What `--version` prints. */
  version?: string;
  /** A build without `acp`. */
  noAcp?: boolean;
  /** A build that ignores the picker opt-in and has no `cursor/list_available_models`. */
  presetModels?: boolean;
  /** Accepts a change of model or option, and keeps the old value. */
  ignoresModelChoice?: boolean;
  /** ACP: models come in groups. */
  groupsOptions?: boolean;
  /** ACP: the id that the option `fast` has instead, with the values `standard` and `fast`. */
  speedOption?: string;
  /** ACP: sends `usage_update` at the end of a turn. */
  reportsUsage?: boolean;
  /**
   * Like builds from 2026.10.01: notes the size of the context in the session's store, before each call and at a turn's
   * end. It is `ownTokens`, for Cursor's own part, and a token for every four characters of the conversation.
   */
  storesContextSize?: { ownTokens: number };
  /** ACP: `session/load` answers first, and replays once the next prompt has come. */
  replaysLate?: boolean;
  /** ACP: names an edit only in its diff, and an MCP call only in its permission request, like builds up to 2026.08.11. */
  namesCallsLate?: boolean;
  /** ACP: announces a command, a delete and a web call without its target, which only its permission request names. */
  namesOnlyInRequests?: boolean;
  /** ACP: sends `in_progress` once more after each call has finished. */
  repeatsProgress?: boolean;
  /** ACP: exits as soon as a permission request has been refused. */
  exitsOnRefusal?: boolean;
  /** ACP: an edit that ran ends without a diff. */
  omitsDiffs?: boolean;
  /** ACP: an image in an MCP result reaches the model. */
  seesResultImages?: boolean;
  /** Like builds before 2026.10.22: one invalid tool hides all of its server's. */
  strictToolLists?: boolean;
  /** Like builds before 2026.11.12: an MCP call with empty arguments fails. */
  refusesEmptyArguments?: boolean;
  /** A look-up over 12,000 bytes goes to a file, as in the IDE. */
  filesLargeLookUps?: boolean;
  /**
   * Runs built-ins whatever the deny rules and `--allowed-tools` say: all, or those named. "search" lets grep and glob see
   * every file. "mcp", which `true` leaves out, lets the user's own servers start and be called.
   */
  ignoresFence?: boolean | ("shell" | "read" | "write" | "delete" | "temp" | "subagent" | "search" | "mcp")[];
  /** Never contacts the session's MCP servers, or greets them and never lists their tools. */
  ignoresMcp?: "entirely" | "tools";
  /** Lists the tools as a session opens, like most MCP clients, and not at its first prompt. */
  listsToolsEarly?: boolean;
  /** After this long a `tools/call` is cancelled and sent again. The default is the real 60 s. */
  mcpTimeoutMs?: number;
  /** Makes each MCP call, and tells the model nothing of its result. */
  dropsMcpResults?: boolean;
  /** Fails every prompt of a session after its first, with this wording or that of a chat that is stuck. */
  failsLaterPrompts?: boolean | string;
  /** `session/load` and `--resume` find nothing. */
  losesSessions?: boolean;
  /** Keeps a cancelled turn in the context instead of forgetting it. Real builds do either. */
  remembersCancelledTurns?: boolean;
  ignoresCancel?: boolean;
  ignoresSigterm?: boolean;
  /** Fails this many `session/new` requests, counted across processes. */
  failsSessionStarts?: number;
  /** Never answers this ACP method, or any run at all. */
  hangsOn?: "start" | "initialize" | "session/new" | "session/load" | "session/set_config_option";
  crashesOn?: "session/load";
  delaysMs?: { initialize?: number; session?: number; modelSwitch?: number };
  /** Sends each answer as one piece, at the end. */
  noStreaming?: boolean;
  /** Print mode: flags that this build does not know. */
  unknownFlags?: string[];
  /** Print mode: a `--plugin-dir` server loads only with `--approve-mcps`. */
  pluginsNeedApproval?: boolean;
  /** Print mode: the model that `init` names. */
  introducesAs?: string;
  /** Print mode: what follows a good `result`. */
  afterResult?: "lingers" | "exits 1";
}
