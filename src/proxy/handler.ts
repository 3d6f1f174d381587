/** A request for a model's response, in any dialect and from any host, on its way to the bridge and back. */
import type { Bridge } from "../bridge/bridge.ts";
import type { ChatRequest } from "../bridge/request.ts";
import { shareTools } from "../bridge/tool-roles.ts";
import type { Turn } from "../core/events.ts";
import type { HostTool, Message } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import type { Settings } from "../core/settings.ts";
import { namesEffort } from "../cursor/models/ids.ts";
import type { Credentials, Cursor } from "../cursor/session.ts";
import { JsonFormat } from "../engine/constraints.ts";
import { chooseWorkspace } from "./access.ts";
import { readJson } from "./body.ts";
import type { Dialect, ParsedRequest } from "./dialects/dialect.ts";
import type { ItemStore } from "./dialects/item-store.ts";
import type { Omission } from "./dialects/leniency.ts";
import { badField } from "./failure.ts";
import type { HostProfile, RequestKind } from "./hosts/host.ts";
import { localAnswer, localTitle } from "./local-answers.ts";
import { findChoice, withoutProvider } from "./models.ts";
import { type OmissionNotices, withQueueNotice } from "./notices.ts";
import { TurnReader } from "./turn-reader.ts";
import { describeSearch, enforceSearch } from "./web-search.ts";
import { plainResponse, streamedResponse } from "./writer.ts";

export const SESSION_HEADER = "x-opencode-session-id";
const KIND_HEADER = "x-cursorx-kind";
const KINDS = ["turn", "title", "summary", "aside"] as const;

export interface HandlerOptions {
  bridge: Pick<Bridge, "respond" | "abandon" | "warm">;
  cursor: Pick<Cursor, "models">;
  settings: Pick<Settings, "model" | "tools" | "approve" | "titles">;
  /** The workspace of a request that names none. Without it, such a request is refused. */
  cwd: string | undefined;
  /** Awaited before a request goes to the bridge, so that a budget which the user has raised counts at once. */
  refreshBudgets?: () => Promise<unknown>;
}

/** A request that came with the proxy's token. */
export interface AdmittedRequest {
  request: Request;
  credentials: Credentials | undefined;
  host: HostProfile;
  dialect: Dialect;
  items: ItemStore;
  notices: OmissionNotices;
}

/**
 * Rejects only for a request that never reaches the bridge. The response is still under way when this resolves, unless
 * it is a plain one that came in time.
 */
export async function handle(
  admitted: AdmittedRequest,
  options: HandlerOptions,
): Promise<{ response: Response; turn: TurnReader; omissions: Omission[] }> {
  const { host, dialect } = admitted;
  const parsed = await parse(admitted);
  if (parsed.prefill && !host.lenient) {
    const instead = "Ask in the user's message, or for JSON in `output_config.format`";
    throw badField("messages", `must end with a user message, since Cursor cannot continue a prefill. ${instead}`);
  }
  const id = withoutProvider(parsed.model || options.settings.model);
  const model = { id, effort: host.alwaysSendsEffort && namesEffort(id) ? undefined : parsed.effort };
  const turn = new TurnReader(await answer(admitted, parsed, model, options), model.id, Boolean(parsed.webSearch));
  const write = parsed.stream ? streamedResponse : plainResponse;
  return { response: await write(turn, { dialect, host, encoder: parsed.encoder }), turn, omissions: parsed.omissions };
}

export async function parse({ request, credentials, host, dialect, items }: AdmittedRequest): Promise<ParsedRequest> {
  const context = { lenient: host.lenient ?? false, items: items.scopedTo(credentials) };
  const parsed = dialect.parse(await readJson(request), context);
  checkToolChoice(parsed);
  return host.tidy?.(parsed) ?? parsed;
}

function checkToolChoice({ tools, toolChoice: { allowed, required } = {} }: ParsedRequest): void {
  const offered = new Set(tools.map(({ name }) => name));
  if (allowed?.some((name) => !offered.has(name))) throw badField("tool_choice", "names a tool that is not in `tools`");
  if (required && (allowed ?? tools).length === 0)
    throw badField("tool_choice", "requires a call, and there is no tool to call");
}

async function answer(
  { request: { headers, signal }, credentials, host, notices }: AdmittedRequest,
  parsed: ParsedRequest,
  model: ModelRequest,
  { bridge, cursor, settings, cwd, refreshBudgets }: HandlerOptions,
): Promise<Turn> {
  const kind = namedKind(headers) ?? parsed.kind ?? host.classify?.(headers, parsed) ?? "turn";
  if (kind === "title" && settings.titles === "local") return localAnswer(localTitle(parsed, host));
  // A suggestion would cost the whole history once more after every turn.
  if (kind === "suggestion") return localAnswer("");
  // A request for no tokens is only meant to fill Anthropic's prompt cache.
  if (parsed.maxTokens === 0) return localAnswer("", "max_tokens");
  if (kind === "probe") {
    const { models, error } = await cursor.models({ credentials, signal });
    if (error) throw error;
    return localAnswer(findChoice(model.id, models).name);
  }

  const messages = markNotes(parsed.messages, host);
  const search = kind === "turn" || kind === "aside" ? parsed.webSearch : undefined;
  const request: ChatRequest = {
    kind,
    host: host.name,
    hostSession: conversationId(headers, host),
    subagent: host.isSubagent?.(headers),
    purpose: search?.demand === "required" ? "search" : host.purpose?.(headers, parsed),
    cwd: chooseWorkspace(headers, findNotedDirectory(messages, host), cwd),
    credentials,
    model,
    instructions: [...parsed.instructions, ...describeSearch(search ?? {})].join("\n\n"),
    messages,
    dropsPartialReplies: host.dropsPartialReplies,
    stop: parsed.stop,
    maxOutputTokens: parsed.maxTokens,
    webSearch: search && true,
    json: parsed.json && (await JsonFormat.of(parsed.json.schema)),
    ...(kind === "turn" ? assignTools(parsed, host, settings) : { tools: [] }),
  };
  await refreshBudgets?.();
  let turn = withQueueNotice((onWait) => bridge.respond(request, signal, onWait));
  if (search?.demand) turn = enforceSearch(turn, search.demand);
  // Nobody sees the thinking of a side request.
  const tells = kind === "turn" && parsed.omissions.length > 0;
  return tells ? notices.addTo(turn, parsed.omissions, request.hostSession) : turn;
}

export function conversationId(headers: Headers, host: HostProfile): string | undefined {
  return headers.get(SESSION_HEADER) || host.readConversationId?.(headers);
}

function namedKind(headers: Headers): RequestKind | undefined {
  const named = headers.get(KIND_HEADER);
  const kind = KINDS.find((known) => known === named);
  if (named !== null && !kind) throw badField(KIND_HEADER, `must be one of ${KINDS.join(", ")}`);
  return kind;
}

function markNotes(messages: Message[], host: HostProfile): Message[] {
  for (const message of messages) {
    if (message.role !== "user") continue;
    for (const part of message.content) if (part.type === "text" && host.isNote(part.text)) part.note = true;
  }
  return messages;
}

/** Finds the first directory that the host's notes name, since a conversation cannot move and keep its session. */
function findNotedDirectory(messages: readonly Message[], { directoryPattern }: HostProfile): string | undefined {
  if (!directoryPattern) return undefined;
  const parts = messages.values().flatMap((message) => (message.role === "user" ? message.content : []));
  return parts
    .map((part) => (part.type === "text" && part.note ? directoryPattern.exec(part.text)?.[1] : undefined))
    .find(Boolean);
}

function assignTools(
  { tools: offered, toolChoice, singleCall }: ParsedRequest,
  host: HostProfile,
  settings: HandlerOptions["settings"],
): Pick<ChatRequest, "tools" | "toolChoice" | "singleCall" | "builtIns"> {
  // Cursor's own tools cannot be held to a `tool_choice`.
  const sharesTools = settings.tools === "cursor" && offered.length > 0 && !toolChoice;
  const roles = new Map(Object.entries({ ...(!sharesTools && host.likelyRoles), ...host.roles }));
  const tools = offered.map((tool): HostTool => ({ ...tool, role: roles.get(tool.name.toLowerCase()) }));
  if (!sharesTools) return { tools, toolChoice, singleCall };
  const shared = shareTools(tools);
  return { tools: shared.tools, singleCall, builtIns: { fenced: shared.fenced, approve: settings.approve } };
}
