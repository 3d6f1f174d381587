/** An editor on the SDK's client, in front of the server in this process. Every message that it gets is checked. */
import { expect } from "bun:test";
import { PassThrough, Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { serveEditor } from "../../src/acp/server.ts";
import type { ConversationSpec } from "../../src/agent/open-conversation.ts";
import { SessionStore } from "../../src/agent/session-store.ts";
import { requireDirectory } from "../../src/core/folders.ts";
import type { Settings } from "../../src/core/settings.ts";
import type { CursorOptions } from "../../src/cursor/cursor.ts";
import type { Engine } from "../../src/engine/engine.ts";
import { agentViolations } from "../support/acp-schema.ts";
import { engineOn } from "../support/engine.ts";
import type { StandIn } from "../support/stand-in/stand-in.ts";

interface EditorOptions {
  capabilities?: acp.ClientCapabilities;
  settings?: Partial<Settings>;
  policy?: ConversationSpec["policy"];
  driver?: CursorOptions;
}

type Named = { sessionId: string };

export async function editorOn(cli: StandIn, options: EditorOptions = {}): Promise<Editor> {
  const editor = new Editor(cli, options);
  const about = {
    protocolVersion: 1,
    clientCapabilities: options.capabilities,
    clientInfo: { name: "zed", version: "1" },
  };
  editor.about = await editor.agent.request("initialize", about);
  return editor;
}

class Editor implements AsyncDisposable {
  readonly agent: acp.ClientContext;
  readonly engine: Engine;
  readonly updates: (acp.SessionUpdate & Named)[] = [];
  readonly requests: (acp.RequestPermissionRequest | acp.CreateElicitationRequest)[] = [];
  /** The links to sign in with that the server has shown. */
  readonly links: string[] = [];
  about: acp.InitializeResponse | undefined;
  /** How the user answers a permission request, and a form. */
  choose = (): acp.MaybePromise<acp.PermissionOptionKind> => "allow_once";
  fill = (): acp.CreateElicitationResponse => ({ action: "decline" });
  readonly #input = new PassThrough();
  readonly #sent: acp.AnyMessage[] = [];
  readonly #received: acp.AnyMessage[] = [];
  readonly #served: Promise<void>;

  constructor(
    private readonly cli: StandIn,
    { settings, policy = {}, driver }: EditorOptions,
  ) {
    const [output, store] = [new PassThrough(), new SessionStore(cli.env)];
    const engine = (this.engine = engineOn(cli, settings, { journal: true, driver, limits: { retryMs: 1 } }));
    const { model, approve } = engine.settings;
    const spec = {
      policy,
      save: true,
      replaying: false,
      defaults: { model, approve, mode: "agent" as const },
      asked: {},
    };
    this.#served = serveEditor(Readable.toWeb(this.#input), output, {
      env: cli.env,
      store,
      cursor: engine.cursor,
      signal: new AbortController().signal,
      context: async (cwd) => ({ engine, store, spec: { ...spec, cwd: requireDirectory(cwd) } }),
      showLoginLink: (url) => this.links.push(url),
    });

    const wire = acp.ndJsonStream(Writable.toWeb(this.#input), Readable.toWeb(output));
    const outgoing = tap(this.#sent);
    void outgoing.readable.pipeTo(wire.writable).catch(() => {});
    this.agent = acp
      .client({ name: "test" })
      .onNotification(
        "session/update",
        ({ params }) => void this.updates.push({ ...params.update, sessionId: params.sessionId }),
      )
      .onRequest("session/request_permission", async ({ params }) => {
        this.requests.push(params);
        const kind = await this.choose();
        return {
          outcome: { outcome: "selected", optionId: params.options.find((option) => option.kind === kind)!.optionId },
        };
      })
      .onRequest("elicitation/create", ({ params }) => (this.requests.push(params), this.fill()))
      .connect({ readable: wire.readable.pipeThrough(tap(this.#received)), writable: outgoing.writable }).agent;
  }

  all(kind: string): acp.SessionUpdate[] {
    return this.updates.filter(({ sessionUpdate }) => sessionUpdate === kind);
  }

  open(more: Partial<acp.NewSessionRequest> = {}): Promise<acp.NewSessionResponse> {
    return this.agent.request("session/new", { cwd: this.cli.workspace, mcpServers: [], ...more });
  }

  set({ sessionId }: Named, configId: string, value: string | boolean): Promise<acp.SetSessionConfigOptionResponse> {
    const typed = typeof value === "boolean" ? { type: "boolean" as const, value } : { value };
    return this.agent.request("session/set_config_option", { sessionId, configId, ...typed });
  }

  /** Sends a prompt, and gives all that came of it. */
  async say({ sessionId }: Named, ...blocks: (string | acp.ContentBlock)[]) {
    const from = this.updates.length;
    const prompt = blocks.map((block) => (typeof block === "string" ? { type: "text" as const, text: block } : block));
    const end = await this.agent
      .request("session/prompt", { sessionId, prompt })
      .catch((error: unknown) => ({ error }));
    return { ...end, ...digest(this.updates.slice(from).filter((update) => update.sessionId === sessionId)) };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#input.end();
    await this.#served;
    expect([agentViolations(this.#received, this.#sent), this.engine.running()]).toEqual([[], []]);
  }
}

function tap(seen: acp.AnyMessage[]): TransformStream<acp.AnyMessage, acp.AnyMessage> {
  return new TransformStream<acp.AnyMessage, acp.AnyMessage>({
    transform: (message, next) => (seen.push(message), next.enqueue(message)),
  });
}

/** What an editor would show after these updates: the words, and the last state of each card. */
export function digest(updates: acp.SessionUpdate[]) {
  const words: Record<string, string> = {};
  const cards = new Map<string, acp.ToolCallUpdate>();
  for (const update of updates) {
    if (update.sessionUpdate === "tool_call" || update.sessionUpdate === "tool_call_update") {
      expect(update.sessionUpdate).toBe(cards.has(update.toolCallId) ? "tool_call_update" : "tool_call");
      cards.set(update.toolCallId, { ...cards.get(update.toolCallId), ...update });
    } else if ("content" in update && update.content && "text" in update.content) {
      words[update.sessionUpdate] = (words[update.sessionUpdate] ?? "") + update.content.text;
    }
  }
  const { agent_message_chunk: text = "", agent_thought_chunk: thinking = "", user_message_chunk: asked = "" } = words;
  return { updates, cards: [...cards.values()], text, thinking, asked };
}

export function valuesOf({ configOptions }: acp.SetSessionConfigOptionResponse): Record<string, unknown> {
  return Object.fromEntries(configOptions.map(({ id, currentValue }) => [id, currentValue]));
}
