import type { Installation } from "../core/installation.ts";
import { savedModels } from "../core/model-choices.ts";
import type { ModelInfo } from "../core/model.ts";
import type { ModelList } from "../cursor/session.ts";
import { ManagedProxy } from "./managed-proxy.ts";
import { requestHeaders } from "./provider.ts";

const CHECK_INTERVAL_MS = 60 * 60_000;

/** A `fetch` that ignores HTTP_PROXY, which would carry prompts and keys for loopback off to another machine. */
function fetchDirectly(url: string, init: RequestInit): Promise<Response> {
  return fetch(url, { ...init, proxy: false });
}

/** OpenCode 2 evaluates the plugin afresh for each project, so what they share has to live on `globalThis`. */
export function sharedService(installation: Installation): PluginService {
  const slot = Symbol.for(JSON.stringify(["cursorx", installation.version, installation.command]));
  return ((globalThis as Record<symbol, PluginService | undefined>)[slot] ??= new PluginService(installation));
}

/** One proxy and one list of models, for all the projects of an OpenCode process. */
export class PluginService {
  readonly #proxy: ManagedProxy;
  readonly #projects = new Set<{ onModels(): void }>();
  readonly #sessions = new Set<string>();
  #models: ModelInfo[] | undefined;
  #lookUp: { key?: string; change?: string; expires: number; done: Promise<void> } | undefined;

  constructor(private readonly installation: Installation) {
    this.#proxy = new ManagedProxy(installation.command);
  }

  get models(): ModelInfo[] {
    return this.#models ?? this.installation.fallbackModels;
  }

  /** False while the models are only the fallback. */
  get discovered(): boolean {
    return this.#models !== undefined;
  }

  /** Starts nothing. Returns the way to leave, and the proxy ends when the last project has left. */
  join(onModels: () => void = () => {}): () => void {
    if (this.#projects.size === 0) this.#models = savedModels(this.installation.modelsFile) ?? this.#models;
    const project = { onModels };
    this.#projects.add(project);
    return () => {
      if (this.#projects.delete(project) && this.#projects.size === 0) this.#proxy.stop();
    };
  }

  /** Where to send a request of `session`, and the header that lets it in. */
  async route(session: string | undefined): Promise<{ baseURL: string; headers: Record<string, string> }> {
    const { url, token } = await this.#proxy.address();
    if (session) this.#sessions.add(session);
    return { baseURL: `${url}/v1`, headers: { "x-cursorx-token": token } };
  }

  /** Sends a request to the proxy. `path` follows `/v1`. Rejects with a message for the user. */
  async forward(path: string, init: RequestInit): Promise<Response> {
    const headers = new Headers(init.headers);
    const route = await this.route(headers.get("x-opencode-session-id") ?? undefined);
    for (const [name, value] of Object.entries(route.headers)) headers.set(name, value);
    void this.checkModels(headers.get("authorization")?.replace(/^Bearer /, ""));
    return fetchDirectly(route.baseURL + path, { ...init, headers });
  }

  /** Has Cursor start while the user types. It never rejects. */
  async warm(directory: string, model: string, key: string | undefined): Promise<void> {
    const headers = { ...requestHeaders(directory, "turn"), ...bearer(key) };
    // The first message meets the same failure, and shows it.
    await this.#ask("POST", `warm?${new URLSearchParams({ model })}`, headers).catch(() => {});
  }

  /** Frees a Cursor that still waits for the tool results of a session that has stopped. It never rejects. */
  async release(session: string): Promise<void> {
    if (!this.#sessions.delete(session) || !this.#proxy.running) return;
    // Should this fail, the wait runs out by itself.
    await this.#ask("POST", "abandon", { "x-opencode-session-id": session }).catch(() => {});
  }

  /** Keeps the models current for `key`, which asks Cursor only if the cache is stale. It never rejects. */
  checkModels(key: string | undefined): Promise<void> {
    const last = this.#lookUp;
    return last && last.key === key && Date.now() < last.expires ? last.done : this.#lookUpModels(key);
  }

  /** Asks Cursor, but only once for a `change` of credentials that every project reports. It never rejects. */
  refreshModels(key: string | undefined, change: string): Promise<void> {
    const last = this.#lookUp;
    return last && last.key === key && last.change === change ? last.done : this.#lookUpModels(key, change);
  }

  #lookUpModels(key: string | undefined, change?: string): Promise<void> {
    const done = this.#list(change === undefined ? "models" : "models?refresh", key).then((list) => {
      if (this.#lookUp?.done !== done) return;
      // By the next request the user may have put these right.
      if (!list || list.error?.code === "signed_out" || list.error?.code === "cli_missing") this.#lookUp.expires = 0;
      if (list && list.source !== "fallback") this.#publish(list.models);
    });
    this.#lookUp = { key, change, expires: Date.now() + CHECK_INTERVAL_MS, done };
    return done;
  }

  async #list(path: string, key: string | undefined): Promise<ModelList | undefined> {
    try {
      const response = await this.#ask("GET", path, bearer(key));
      return response.ok ? ((await response.json()) as ModelList) : undefined;
    } catch {
      // Nobody waits for the list. A prompt meets the same failure, and shows it.
      return undefined;
    }
  }

  async #ask(method: string, path: string, headers: Record<string, string>): Promise<Response> {
    // With no project left, nothing would stop the proxy that this starts.
    if (this.#projects.size === 0) throw new Error("OpenCode is closing.");
    const { url, token } = await this.#proxy.address();
    return fetchDirectly(`${url}/cursorx/${path}`, { method, headers: { ...headers, "x-cursorx-token": token } });
  }

  #publish(models: ModelInfo[]): void {
    if (JSON.stringify(models) === JSON.stringify(this.#models)) return;
    this.#models = models;
    for (const project of this.#projects) project.onModels();
  }
}

function bearer(key: string | undefined): Record<string, string> {
  return key ? { authorization: `Bearer ${key}` } : {};
}
