import { exposeMcpTools } from "./code-mode.ts";
import {
  HEADER_TIMEOUT_MS,
  KEY_LABEL,
  KEY_VARIABLE,
  type KindHeader,
  type ListedModel,
  MODALITIES,
  PROVIDER_ID,
  PROVIDER_NAME,
  requestHeaders,
  toListedModels,
} from "./provider.ts";
import type { PluginService } from "./service.ts";
import type { ContextV2, ModelRequestV2 } from "./v2-api.ts";
import { openRelay } from "./v2-relay.ts";
import { WARM_RPC } from "./v2-terminal.ts";

const INFO = {
  id: PROVIDER_ID,
  name: PROVIDER_NAME,
  integrationID: PROVIDER_ID,
  // Listed without a key, since the CLI's own login needs none.
  activation: "enabled",
  // Built in. Any other package would be downloaded.
  package: "@opencode/ai/providers/openai-compatible",
};

const KINDS: Partial<Record<string, KindHeader>> = { primary: "turn", title: "title", compaction: "summary" };

const RUN_ENDED = /^session\.execution\.(?:succeeded|failed|interrupted)$/;

/** Runs once for each project of OpenCode 2, and resolves to its clean-up. */
export async function setup(context: ContextV2, service: PluginService): Promise<() => void> {
  const leave = service.join(() => inBackground(context.provider.reload()));
  const relay = await openRelay(context.location.directory, service);
  const warm = async (model: string): Promise<null> => {
    const { data } = await context.provider.get({ providerID: PROVIDER_ID });
    const ours = data.settings?.baseURL === relay.baseURL;
    if (ours) await service.warm(context.location.directory, model, await activeKey(context));
    return null;
  };
  await Promise.all([
    context.integration.transform((editor) => {
      editor.update(PROVIDER_ID, (integration) => {
        integration.name = PROVIDER_NAME;
      });
      editor.method.update({ integrationID: PROVIDER_ID, method: { type: "key", label: KEY_LABEL } });
      editor.method.update({ integrationID: PROVIDER_ID, method: { type: "env", names: [KEY_VARIABLE] } });
    }),
    context.provider.transform((editor) => {
      const settings = { baseURL: relay.baseURL, headerTimeout: HEADER_TIMEOUT_MS };
      editor.add({ info: { ...INFO, settings }, models: toListedModels(service.models).map(toV2Model) });
    }),
    context.session.hook("model.request", (request) => route(request, relay.baseURL, context, service), {
      providerID: PROVIDER_ID,
    }),
    context.rpc?.register(WARM_RPC, { warm }),
    exposeMcpTools(context),
  ]);

  const closing = new AbortController();
  inBackground(followEvents(context, service, closing.signal));
  if (!service.discovered) inBackground(checkModels(context, service));
  return () => {
    closing.abort();
    relay.close();
    leave();
  };
}

function toV2Model({ id, name, limit, variants }: ListedModel): object {
  return {
    id,
    modelID: id,
    providerID: PROVIDER_ID,
    name,
    limit,
    capabilities: { tools: true, ...MODALITIES },
    variants: variants.map(({ id, effort, model }) => ({
      id,
      body: { ...(effort && { reasoning_effort: effort }), ...(model && { model }) },
    })),
    time: { released: 0 },
    cost: [],
    status: "active",
    enabled: true,
  };
}

async function route(
  request: ModelRequestV2,
  relayURL: string,
  context: ContextV2,
  service: PluginService,
): Promise<void> {
  const { sessionID, kind } = request;
  const { location } = await context.session.get({ sessionID });
  Object.assign(request.headers, requestHeaders(location.directory, KINDS[kind] ?? "aside"));
  // The user has set a URL of their own.
  if (request.baseURL !== relayURL) return;

  const { baseURL, headers } = await service.route(sessionID);
  request.baseURL = baseURL;
  Object.assign(request.headers, headers);
  inBackground(checkModels(context, service));
}

async function followEvents(context: ContextV2, service: PluginService, signal: AbortSignal): Promise<void> {
  for await (const { type, data } of context.event.subscribe({ signal })) {
    if (type === "credential.switched" && data?.integrationID === PROVIDER_ID) {
      inBackground(activeKey(context).then((key) => service.refreshModels(key, String(data.credentialID))));
    } else if (data?.sessionID && RUN_ENDED.test(type)) {
      void service.release(data.sessionID);
    }
  }
}

async function checkModels(context: ContextV2, service: PluginService): Promise<void> {
  await service.checkModels(await activeKey(context));
}

async function activeKey({ integration: { connection } }: ContextV2): Promise<string | undefined> {
  const active = await connection.active(PROVIDER_ID);
  return active && (await connection.resolve(active))?.key;
}

/** These only keep the list fresh, and fail when their project closes. That must not become OpenCode's problem. */
function inBackground(work: Promise<unknown>): void {
  work.catch(() => {});
}
