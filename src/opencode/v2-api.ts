/** The part of OpenCode 2's plugin context that the plugin uses. */

type Transform<Editor> = (edit: (editor: Editor) => void) => Promise<unknown>;

export interface ModelRequestV2 {
  readonly sessionID: string;
  readonly kind: "primary" | "title" | "compaction" | "generate";
  baseURL?: string;
  headers: Record<string, string>;
}

export interface EventV2 {
  type: string;
  data?: { sessionID?: string; integrationID?: string; credentialID?: string | null };
}

export interface ToolV2 {
  id: string;
  options?: { namespace?: string; codemode?: boolean };
}

export interface ContextV2 {
  location: { directory: string };
  rpc?: { register(definition: object, handlers: Record<string, (input: string) => Promise<null>>): Promise<unknown> };
  provider: {
    get(input: { providerID: string }): Promise<{ data: { settings?: { baseURL?: string } } }>;
    transform: Transform<{ add(provider: { info: object; models: object[] }): void }>;
    reload(): Promise<void>;
  };
  integration: {
    transform: Transform<{
      update(id: string, edit: (integration: { name: string }) => void): void;
      method: { update(registration: { integrationID: string; method: object }): void };
    }>;
    connection: {
      active(integrationID: string): Promise<object | undefined>;
      resolve(connection: object): Promise<{ key?: string } | undefined>;
    };
  };
  session: {
    get(input: { sessionID: string }): Promise<{ location: { directory: string }; model?: { providerID: string } }>;
    hook(
      name: "model.request",
      run: (request: ModelRequestV2) => Promise<void>,
      only: { providerID: string },
    ): Promise<unknown>;
    hook(name: "prompt", run: (prompt: { sessionID: string }) => Promise<void>): Promise<unknown>;
  };
  event: { subscribe(options: { signal: AbortSignal }): AsyncIterable<EventV2> };
  mcp: {
    transform: Transform<{ list(): readonly [name: string, config: { codemode?: boolean }][] }>;
    list(): Promise<{ data: { name: string; status: { status: string } }[] }>;
  };
  tool: {
    transform: Transform<{ list(): readonly ToolV2[]; update(id: string, edit: (tool: ToolV2) => void): void }>;
    list(): Promise<readonly ToolV2[]>;
  };
}

/** What a plugin of the terminal gets. */
export interface TerminalContextV2 {
  location?: { directory: string };
  client: {
    rpc: { call(call: { rpcID: string; method: string; location?: object; input: string }): Promise<unknown> };
  };
  ui: {
    router: { current(): { type: string } };
    model: { current(): { providerID: string; modelID: string } | undefined };
  };
}
