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
  /** Every JSON-RPC message sent to it. */
  received: { pid: number; message: Record<string, unknown> }[];
  /** Every prompt that reached the model. */
  turns: ModelTurn[];
  /** The processes that still run. */
  living(): number[];
  /** SIGKILLs one process, or all, and resolves when they are gone. */
  kill(pid?: number): Promise<void>;
}

export interface ModelTurn extends Actions {
  pid: number;
  sessionId: string;
  cwd: string;
  apiKey: string | undefined;
  mode: string;
  /** The family under ACP, with its options as strings; under print, the id as passed. */
  model: { id: string; options: Record<string, string> };
  /** The prompt's text blocks, joined without a separator. */
  prompt: string;
  images: { mimeType: string; data: string }[];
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
}

/** Built-in tools really act on the file system, under the profile's permission rules. */
export interface Actions {
  /** Each argument is one chunk. */
  say(...chunks: string[]): Promise<void>;
  think(...chunks: string[]): Promise<void>;
  /** Calls a tool of the server that lists it. Use `Promise.all` for parallel calls. */
  mcp(tool: string, args?: Record<string, unknown>): Promise<ToolResult>;
  read(path: string): Promise<ToolResult>;
  write(path: string, content: string): Promise<ToolResult>;
  edit(path: string, oldText: string, newText: string): Promise<ToolResult>;
  delete(path: string): Promise<ToolResult>;
  shell(command: string): Promise<ToolResult>;
  grep(pattern: string): Promise<ToolResult>;
  glob(pattern: string): Promise<ToolResult>;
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
  subagent(task: string, run: (child: Actions) => unknown): Promise<void>;
  /** Fails the turn as the CLI does: under ACP in prose, each argument one chunk; under print on stderr. */
  fail(...wording: string[]): Promise<void>;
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
  /** The families that the account has, by API key; `"*"` is for any other. Unset, it has all. */
  accounts?: Record<string, string[]>;
  /** What `--version` prints. */
  version?: string;
  /** A build without `acp`. */
  noAcp?: boolean;
  /** A build that ignores the picker opt-in and has no `cursor/list_available_models`. */
  presetModels?: boolean;
  /** Accepts a change of model or option, and keeps the old value. */
  ignoresModelChoice?: boolean;
  /** Runs built-ins whatever the deny rules and `--allowed-tools` say: all, or those named. */
  ignoresFence?: boolean | ("shell" | "read" | "write" | "delete" | "temp" | "subagent")[];
  /** Never contacts the session's MCP servers, or greets them and never lists their tools. */
  ignoresMcp?: "entirely" | "tools";
  /** Lists the tools as a session opens, like most MCP clients, and not at its first prompt. */
  listsToolsEarly?: boolean;
  /** After this long a `tools/call` is silently sent again. The default is the real 60 s. */
  mcpTimeoutMs?: number;
  /** Makes each MCP call, and tells the model nothing of its result. */
  dropsMcpResults?: boolean;
  /** Fails every prompt of a session after its first. */
  failsLaterPrompts?: boolean;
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
  /** Print mode: what follows a good `result`. */
  afterResult?: "lingers" | "exits 1";
}
