/** Serves an editor as an agent of the Agent Client Protocol. Each of its threads is a saved session. */
import { addAbortListener } from "node:events";
import { isAbsolute } from "node:path";
import type { Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import type { ConversationContext } from "../agent/open-conversation.ts";
import { removeSessions } from "../agent/session-removal.ts";
import { newSessionName, type SessionStore } from "../agent/session-store.ts";
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import { type Env, realDirectory } from "../core/folders.ts";
import { oneLine } from "../core/printable.ts";
import { VERSION } from "../core/version.ts";
import { accountStatus, login } from "../cursor/account.ts";
import type { Cursor, McpServer } from "../cursor/session.ts";
import { requireNoTask } from "../tasks/status.ts";
import { INTERNAL_ERROR } from "../wire/json-rpc.ts";
import { type Editor, Thread } from "./thread.ts";
import { openStream } from "./transport.ts";

export interface ServerOptions {
  env: Env;
  store: SessionStore;
  cursor: Pick<Cursor, "forget">;
  /** Gives what a thread in this directory is opened with, by the settings as they are now. */
  context(cwd: string): Promise<ConversationContext>;
  showLoginLink(url: string): void;
  signal: AbortSignal;
}

const INVALID_PARAMS = -32602;
const AUTH_REQUIRED = -32000;
const NOT_FOUND = -32002;
const RPC_CODES: Partial<Record<ErrorCode, number>> = {
  signed_out: AUTH_REQUIRED,
  usage: INVALID_PARAMS,
  model_unavailable: INVALID_PARAMS,
};
const LOGIN = { id: "cursor-login", name: "Sign in to Cursor" };
const TERMINAL_LOGIN = { id: "terminal-login", name: "Sign in from a terminal", args: ["--login"] };

/** Resolves once the editor has gone or `signal` has aborted, and every Cursor process has ended. */
export async function serveEditor(
  input: ReadableStream<Uint8Array>,
  output: Writable,
  options: ServerOptions,
): Promise<void> {
  const server = new Server(options);
  const connection = acp
    .agent({ name: "cursorx" })
    .onRequest("initialize", ({ params }) => server.initialize(params))
    .onRequest("authenticate", (request) => withRpcErrors(() => server.authenticate(request)))
    .onRequest("session/new", ({ params, client }) => withRpcErrors(() => server.create(params, client)))
    .onRequest("session/load", ({ params, client }) =>
      withRpcErrors(() => server.reopen(params, client, { replay: true })),
    )
    .onRequest("session/resume", ({ params, client }) =>
      withRpcErrors(() => server.reopen(params, client, { replay: false })),
    )
    .onRequest("session/list", ({ params }) => withRpcErrors(() => server.list(params)))
    .onRequest("session/close", ({ params }) => withRpcErrors(() => server.close(params)))
    .onRequest("session/delete", ({ params }) => withRpcErrors(() => server.delete(params)))
    .onRequest("session/prompt", ({ params, signal }) =>
      withRpcErrors(() => server.thread(params).prompt(params.prompt, signal)),
    )
    .onRequest("session/set_mode", ({ params }) => withRpcErrors(() => server.setMode(params)))
    .onRequest("session/set_config_option", ({ params }) =>
      withRpcErrors(() => server.thread(params).configure(params.configId, String(params.value))),
    )
    .onNotification("session/cancel", ({ params }) => server.cancel(params))
    .connect(openStream(input, output, options.signal));
  using _ = addAbortListener(options.signal, () => connection.close());
  await connection.closed;
  await server.closeAll();
}

/** Gives a failure to the editor as the protocol's error, with our message and the next step. */
async function withRpcErrors<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (thrown) {
    if (thrown instanceof acp.RequestError) throw thrown;
    const error = CursorxError.from(thrown);
    // Editors print the data after the message, so it holds only the code.
    throw new acp.RequestError(RPC_CODES[error.code] ?? INTERNAL_ERROR, error.describe(), { code: error.code });
  }
}

type Named = { sessionId: string };
type Opening = Pick<acp.ResumeSessionRequest, "cwd" | "mcpServers">;

class Server {
  readonly #threads = new Map<string, Thread>();
  readonly #editor: Omit<Editor, "client"> = {
    name: "acp",
    capabilities: {},
    trusted: new Set(),
    readOnly: new Map(),
    makeWay: () => this.#threads.forEach((thread) => thread.giveWay()),
  };
  #closed = false;

  constructor(private readonly options: ServerOptions) {}

  initialize({ clientInfo, clientCapabilities = {} }: acp.InitializeRequest): acp.InitializeResponse {
    const name = oneLine(clientInfo?.name ?? "").slice(0, 40);
    this.#editor.name = name.toWellFormed() || "acp";
    this.#editor.capabilities = clientCapabilities;
    return {
      protocolVersion: acp.PROTOCOL_VERSION,
      agentInfo: { name: "cursorx", title: "Cursor, through cursorx", version: VERSION },
      agentCapabilities: {
        loadSession: true,
        promptCapabilities: { image: true, embeddedContext: true },
        mcpCapabilities: { http: true },
        sessionCapabilities: { list: {}, resume: {}, close: {}, delete: {} },
      },
      authMethods: [
        { ...LOGIN, description: "Opens a browser. `cursorx login` does the same in a terminal." },
        ...(clientCapabilities.auth?.terminal ? [{ type: "terminal" as const, ...TERMINAL_LOGIN }] : []),
      ],
    };
  }

  /** Some editors ask this at every start, so a user who is signed in is left alone. */
  async authenticate({ params, signal }: acp.AgentRequestContext<acp.AuthenticateRequest>): Promise<object> {
    const { env } = this.options;
    if (params.methodId !== LOGIN.id) throw new CursorxError("usage", `The way to sign in is ${LOGIN.id}.`);
    const { signedIn, credentials, error } = await accountStatus({ env, signal });
    // A key in the environment would be used instead of any login.
    if (error && credentials !== "login") throw error;
    if (!signedIn) await login({ env, signal, onLink: (url) => this.options.showLoginLink(url) });
    return {};
  }

  async create(params: Opening, client: acp.AgentContext): Promise<acp.NewSessionResponse> {
    const sessionId = newSessionName();
    const thread = await this.#open(sessionId, params, client);
    thread.startSoon();
    return { sessionId, ...thread.state };
  }

  async reopen(
    params: Opening & Named,
    client: acp.AgentContext,
    { replay }: { replay: boolean },
  ): Promise<acp.LoadSessionResponse> {
    const { sessionId } = params;
    if (!this.#threads.has(sessionId) && !this.options.store.has(sessionId)) throw noSuchSession(sessionId);
    const thread = await this.#open(sessionId, params, client);
    if (replay) await thread.history.replay();
    thread.startSoon();
    return thread.state;
  }

  /** Lists all sessions in one page, newest first. A damaged one is left out, and `cursorx sessions` tells of it. */
  async list({ cwd }: acp.ListSessionsRequest): Promise<acp.ListSessionsResponse> {
    // Zed drops the commands that come while it draws a thread, and then refuses them. It asks for this list once it is done.
    for (const thread of this.#threads.values()) await thread.showCommands();
    const summaries = this.options.store.summaries(() => {}, cwd ? (realDirectory(cwd) ?? cwd) : undefined);
    const sessions = await Array.fromAsync(summaries, ({ name, title, updatedAt, cwd: saved }) => ({
      sessionId: name,
      // An editor knows its project by the path that it gave, which may be a link.
      cwd: cwd || saved,
      title: title || name,
      updatedAt,
    }));
    return { sessions };
  }

  async setMode(params: acp.SetSessionModeRequest): Promise<object> {
    await this.thread(params).configure("mode", params.modeId);
    return {};
  }

  async close({ sessionId }: Named): Promise<object> {
    const thread = this.#threads.get(sessionId);
    this.#threads.delete(sessionId);
    await thread?.close();
    return {};
  }

  async delete({ sessionId }: Named): Promise<object> {
    const { store, cursor } = this.options;
    await requireNoTask(store, sessionId);
    await this.close({ sessionId });
    if (!store.has(sessionId)) return {};
    for await (const { session, unapplied } of removeSessions(store, [sessionId])) {
      if (unapplied) {
        throw new CursorxError("usage", "This session's worktree holds work that has not been applied.", {
          hint: "Apply it with `cursorx sessions apply`, or remove it with `cursorx sessions rm --force`.",
        });
      }
      if (session?.cursor) await cursor.forget(session.cursor);
    }
    return {};
  }

  thread({ sessionId }: Named): Thread {
    const thread = this.#threads.get(sessionId);
    if (!thread) throw noSuchSession(sessionId);
    return thread;
  }

  cancel({ sessionId }: Named): void {
    this.#threads.get(sessionId)?.cancel();
  }

  async closeAll(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled([...this.#threads.keys()].map((sessionId) => this.close({ sessionId })));
  }

  /** A thread that is already open under that id makes way, since the editor's MCP servers may have changed. */
  async #open(id: string, { cwd, mcpServers = [] }: Opening, client: acp.AgentContext): Promise<Thread> {
    if (!isAbsolute(cwd)) throw new CursorxError("usage", `cwd must be an absolute path, not ${JSON.stringify(cwd)}.`);
    const servers = mcpServers.map(convertServer);
    const thread = await Thread.open(await this.options.context(cwd), id, { ...this.#editor, client }, servers);
    const former = this.#threads.get(id);
    this.#threads.set(id, thread);
    await former?.close();
    if (this.#closed) await thread.close();
    return thread;
  }
}

function convertServer(server: acp.McpServer): McpServer {
  const { name } = server;
  const record = (pairs: { name: string; value: string }[]): Record<string, string> =>
    Object.fromEntries(pairs.map((pair) => [pair.name, pair.value]));
  if ("command" in server) return { name, command: server.command, args: server.args, env: record(server.env) };
  if (server.type === "http") return { name, url: server.url, headers: record(server.headers) };
  throw new CursorxError("usage", `cursorx cannot pass on the MCP server ${name}, which uses ${server.type}.`, {
    hint: "Give it over HTTP or stdio.",
  });
}

function noSuchSession(id: string): acp.RequestError {
  return new acp.RequestError(NOT_FOUND, `There is no session ${JSON.stringify(id)}.`);
}
