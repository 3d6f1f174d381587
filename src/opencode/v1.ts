import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { withTimeLimit } from "../core/time-limit.ts";
import {
  HEADER_TIMEOUT_MS,
  KEY_LABEL,
  KEY_VARIABLE,
  type ListedModel,
  MODALITIES,
  PROVIDER_ID,
  PROVIDER_NAME,
  requestHeaders,
  toListedModels,
} from "./provider.ts";
import type { PluginService } from "./service.ts";
import { type ModelSettingsV1, onModelSelected } from "./v1-terminal.ts";

export interface InputV1 {
  directory: string;
}

interface ConfigV1 extends ModelSettingsV1 {
  provider?: Record<string, { options?: Record<string, unknown>; models?: Record<string, object> } | undefined>;
}

interface ChatV1 {
  agent: string;
  model: { providerID: string };
}

interface MessageV1 {
  info: { role: string; model?: { providerID: string } };
  parts: { type: string }[];
}

/** Nothing can listen here. Each request is pointed at the proxy as it leaves. */
const PLACEHOLDER_URL = "http://127.0.0.1:0/v1";
const REFRESH_LIMIT_MS = 15_000;

/** The key as it was when a project last opened. OpenCode 1 evaluates this module once. */
let opened: { key: string | undefined } | undefined;

/** Runs once for each project of OpenCode 1, and again after `/connect`. */
export function hooks({ directory }: InputV1, service: PluginService) {
  const leave = service.join();
  const closing = new AbortController();
  const warm = (model: string): void => void service.warm(directory, model, activeKey());
  return {
    auth: { provider: PROVIDER_ID, methods: [{ type: "api", label: KEY_LABEL }] },

    async config(config: ConfigV1): Promise<void> {
      // With a URL of the user's own, the provider is all theirs.
      if (config.provider?.[PROVIDER_ID]?.options?.baseURL) return;
      await addProvider(config, service);
      onModelSelected(config, warm, closing.signal);
    },

    async "chat.headers"({ agent, model }: ChatV1, output: { headers: Record<string, string> }): Promise<void> {
      if (model.providerID !== PROVIDER_ID) return;
      const kind = agent === "title" ? "title" : agent === "compaction" ? "summary" : "turn";
      Object.assign(output.headers, requestHeaders(directory, kind));
    },

    /** A title is given the model's first variant unasked, and that can be Fast, which costs more. */
    async "chat.params"({ agent, model }: ChatV1, output: { options: Record<string, unknown> }): Promise<void> {
      if (model.providerID === PROVIDER_ID && agent === "title") delete output.options.model;
    },

    /** After a change of model, old reasoning would be sent as part of the answers, and Cursor's session lost. */
    async "experimental.chat.messages.transform"(_: unknown, { messages }: { messages: MessageV1[] }): Promise<void> {
      if (messages.findLast(({ info }) => info.role === "user")?.info.model?.providerID !== PROVIDER_ID) return;
      for (const message of messages) message.parts = message.parts.filter(({ type }) => type !== "reasoning");
    },

    async event({ event }: { event: { type: string; properties?: { sessionID?: string } } }): Promise<void> {
      if (event.type === "session.idle" && event.properties?.sessionID)
        await service.release(event.properties.sessionID);
    },

    async dispose(): Promise<void> {
      closing.abort();
      leave();
    },
  };
}

/** The user's own settings for the provider stay on top. */
async function addProvider(config: ConfigV1, service: PluginService): Promise<void> {
  const own = config.provider?.[PROVIDER_ID];
  await followKey(service);
  const models = { ...own?.models };
  for (const listing of toListedModels(service.models))
    models[listing.id] = { ...toV1Model(listing), ...models[listing.id] };
  const provider = { name: PROVIDER_NAME, npm: "@ai-sdk/openai-compatible", env: [KEY_VARIABLE], ...own };
  const fetch = (url: string | URL, init: RequestInit = {}): Promise<Response> =>
    service.forward(String(url).replace(PLACEHOLDER_URL, ""), init);
  const options = { baseURL: PLACEHOLDER_URL, headerTimeout: HEADER_TIMEOUT_MS, ...own?.options, fetch };
  // OpenCode keeps the user's `provider` object for every project, where our entry would pass for their own.
  config.provider = { ...config.provider, [PROVIDER_ID]: { ...provider, options, models } };
}

function toV1Model({ name, limit, variants }: ListedModel): object {
  return {
    name,
    limit,
    tool_call: true,
    attachment: true,
    modalities: MODALITIES,
    // Otherwise OpenCode adds variants of its own that the model may lack. It shows the reasoning all the same.
    reasoning: false,
    // And it would ask every GPT for `medium`, in place of Cursor's default.
    options: { reasoningEffort: undefined },
    variants: Object.fromEntries(
      variants.map(({ id, effort, model }) => [
        id,
        { ...(effort && { reasoningEffort: effort }), ...(model && { model }) },
      ]),
    ),
  };
}

/**
 * OpenCode 1 reads the models only as a project opens. Its start never waits for them, but the
 * reopening after `/connect` does, or the new account's models would not show until the next start.
 */
async function followKey(service: PluginService): Promise<void> {
  const key = activeKey();
  const changed = opened !== undefined && opened.key !== key;
  opened = { key };
  if (changed) {
    await withTimeLimit(service.refreshModels(key, "connect"), REFRESH_LIMIT_MS, () => {});
  } else if (!service.discovered) {
    void service.checkModels(key);
  }
}

function activeKey(): string | undefined {
  return storedKey() ?? process.env[KEY_VARIABLE];
}

/** OpenCode 1 hands a plugin its key only after it has taken the models. */
function storedKey(): string | undefined {
  const data = process.env.XDG_DATA_HOME || join(homedir(), ".local", "share");
  try {
    const text = process.env.OPENCODE_AUTH_CONTENT || readFileSync(join(data, "opencode", "auth.json"), "utf8");
    return (JSON.parse(text) as Record<string, { key?: string } | undefined>)[PROVIDER_ID]?.key;
  } catch {
    // Nobody has connected a provider yet.
    return undefined;
  }
}
