/** The contract between the Cursor driver and everything above it. */
import type { Part } from "../core/content.ts";
import type { CursorxError } from "../core/errors.ts";
import type { ToolCall, Turn, Usage } from "../core/events.ts";
import type { AppliedModel, ModelInfo, ModelRequest } from "../core/model.ts";
import type { Approve, Backend } from "../core/settings.ts";

export interface Cursor {
  /** Starts a session with its model applied. Rejects with a `CursorxError`, leaving nothing running. */
  open(options: SessionOptions): Promise<Session>;
  /** The account's models: cached if fresh, else discovered, else the fallback. It never rejects. */
  models(options?: ModelsOptions): Promise<ModelList>;
  /** Changes when the user's configuration would now give such a session other rules. It never rejects. */
  rulesDigest(options: Pick<SessionOptions, "cwd" | "policy">): Promise<string>;
  /** Deletes a closed session's profile, and with it Cursor's copy of the conversation. */
  forget(ref: SessionRef): Promise<void>;
}

/** One conversation in Cursor, in a process and a private profile of its own. */
export interface Session {
  readonly ref: SessionRef;
  /** Where Cursor works: the project, or a sealed session's private folder. */
  readonly workspace: string;
  /** Of Cursor's process. Print mode has one only during a turn. */
  readonly pid?: number;
  readonly model: AppliedModel;
  /** The commands and skills that Cursor has announced so far. A prompt that begins with `/name` runs one. */
  readonly commands: readonly CursorCommand[];
  /** What `policy.approve` came to, once the user's Cursor configuration was considered. */
  readonly approve: Approve;
  /** False once it is closed or its process has died. Open it again with `resume`. */
  readonly alive: boolean;
  /** Set once a fenced tool has run, which can happen between turns too. The session is then no longer alive. */
  readonly breach: CursorxError | undefined;
  /**
   * Runs one turn; the caller waits for its end before the next. An abort ends it with `cancelled`
   * once Cursor has stopped. The prompt is sent once: trying again is up to the caller.
   */
  prompt(parts: readonly Part[], signal?: AbortSignal, options?: SendOptions): Turn;
  /**
   * The size of the context by Cursor's own count, if it gives one. It can be asked in mid-turn. Cursor counts at its
   * checkpoints, so a count that has not changed leaves out all that came since, and it falls after a summary.
   */
  contextSize(): Usage["window"];
  /** Whether work of the last turn may still run in the background, or its shell has left a process behind. */
  leftWorkRunning(): Promise<boolean>;
  /** Between turns. Resolves once Cursor has confirmed it, and at once if nothing changes. */
  setModel(model: ModelRequest): Promise<void>;
  /** Rejects with `model_unavailable` if the account lacks the model. It changes nothing, and spends nothing. */
  checkModel(model: ModelRequest): Promise<void>;
  setMode(mode: Mode): Promise<void>;
  /** Ends its processes, and resolves when they are gone. The profile stays for `resume`, unless it holds a key. */
  close(): Promise<void>;
}

export interface CursorCommand {
  name: string;
  description: string;
}

export interface SendOptions {
  /** The prompt carries a tool's result, after which the model may have nothing to say. */
  followsResult?: boolean;
  /** Keeps the turn open while Cursor watches a background command. Otherwise it ends with the answer. */
  keepWatching?: boolean;
  /** Asked before the policy allows a call that awaits permission. Only ACP has such requests. */
  mayRun?: (call: ToolCall) => boolean;
}

export interface SessionOptions {
  /** The project. A sealed session ignores it, and so can serve any. */
  cwd: string;
  model: ModelRequest;
  policy: Policy;
  credentials?: Credentials;
  mode?: Mode;
  mcpServers?: readonly McpServer[];
  /** Continues an earlier session without replaying it. Rejects with `session_lost` if Cursor cannot. */
  resume?: SessionRef;
  /** All that Cursor stores of it goes when this process ends, even by a kill. Until then it can be resumed. */
  ephemeral?: boolean;
  hooks?: LaunchHooks;
  /** Is given the whole list whenever Cursor announces its commands and skills. */
  onCommands?: (commands: readonly CursorCommand[]) => void;
  /** Gives up on opening, with `cancelled`. It has no effect on the open session. */
  signal?: AbortSignal;
}

/** Plain data, fit to store: all that is needed to find a session again. */
export interface SessionRef {
  backend: Backend;
  profile: string;
  id: string;
}

export type Mode = "agent" | "plan" | "ask";

/** A key beats a token. With neither, the environment's are used, and then the CLI's own login. */
export interface Credentials {
  apiKey?: string;
  authToken?: string;
  /** Laid over the CLI's environment, as for a proxy that this account needs. */
  env?: Record<string, string>;
}

/** What Cursor's built-in tools can do. `write` covers deleting, and `fetch` web search. */
export const CAPABILITIES = ["shell", "write", "read", "fetch"] as const;
export type Capability = (typeof CAPABILITIES)[number];

export interface Policy {
  /**
   * Denied, never asked about, and watched: proof that one ran fails the turn with `fence_breached`.
   * Fencing all of them seals the session.
   */
  fenced: readonly Capability[];
  /**
   * Answers Cursor's other requests: only under `ask` does a turn carry an `Ask` to be answered.
   * `none` also fences `write`. Unset, it follows the user's Cursor configuration.
   */
  approve?: Approve;
  /** The entry of `mcpServers` whose calls are always allowed, because the host checks them itself. */
  trustedServer?: string;
  /** Cursor's permission rules for this session, beside the user's. A deny always wins. */
  allow?: readonly string[];
  deny?: readonly string[];
  /** The user trusts the project's own hooks. `approve: all` says so too. */
  trust?: boolean;
  /** Keeps the user's and the project's MCP servers off, as a sealed session does. */
  userServers?: false;
  /** Allows web search without asking, even in a sealed session. Fetching a page still follows the rest. */
  webSearch?: true;
}

/** A sealed session works in a private folder, gets no allow rule or MCP server of the user's, and is refused all. */
export function isSealed({ fenced }: Policy): boolean {
  return CAPABILITIES.every((capability) => fenced.includes(capability));
}

export type McpServer =
  | { name: string; url: string; headers?: Record<string, string> }
  | { name: string; command: string; args?: string[]; env?: Record<string, string> };

/** A hook that throws fails the launch with `hook_failed`. */
export interface LaunchHooks {
  beforeProcessStart?(cwd: string): void | Promise<void>;
  /** Returns the argv to run instead, or a command line for the shell. */
  wrapCommand?(argv: string[], cwd: string): string[] | string | Promise<string[] | string>;
}

export interface ModelsOptions {
  credentials?: Credentials;
  /** `always` ignores the cache; `never` starts no process, however old the cache is. */
  discover?: "always" | "never";
  signal?: AbortSignal;
}

export interface ModelList {
  models: ModelInfo[];
  source: "account" | "cache" | "fallback";
  /** Why discovery failed, when it did. */
  error?: CursorxError;
}
