import type { Bridge } from "../bridge/bridge.ts";
import type { ChatRequest } from "../bridge/request.ts";
import { shareTools } from "../bridge/tool-roles.ts";
import type { Settings } from "../core/settings.ts";
import type { Credentials } from "../cursor/session.ts";
import { readJson } from "./body.ts";
import { workspaceOf } from "./door.ts";
import { plainCompletion } from "./openai/completion.ts";
import { type CompletionRequest, parseCompletionRequest } from "./openai/request.ts";
import { streamedCompletion } from "./openai/stream.ts";
import { badField } from "./refusal.ts";
import { Reply } from "./reply.ts";
import { localTitle } from "./title.ts";

export const SESSION_HEADER = "x-opencode-session-id";
const KIND_HEADER = "x-cursorx-kind";
const KINDS = ["turn", "title", "aside"] as const;
type Kind = (typeof KINDS)[number];

export interface ChatOptions {
  bridge: Pick<Bridge, "respond" | "abandon">;
  settings: Pick<Settings, "model" | "tools" | "approve" | "titles">;
  /** The workspace of a request that names none. Without it, such a request is refused. */
  cwd: string | undefined;
}

/** Serves `POST /v1/chat/completions`. A streamed reply is still under way when this resolves. */
export async function chat(
  request: Request,
  credentials: Credentials | undefined,
  { bridge, settings, cwd: fallback }: ChatOptions,
): Promise<{ response: Response; reply: Reply }> {
  const { headers, signal } = request;
  const kind = kindOf(headers);
  const cwd = workspaceOf(headers, fallback);
  const body = parseCompletionRequest(await readJson(request), settings.model);
  const hostSession = headers.get(SESSION_HEADER) || undefined;

  const turn =
    kind === "title" && settings.titles === "local"
      ? localTitle(body.messages)
      : bridge.respond({ cwd, credentials, hostSession, ...taskOf(kind, body, settings) }, signal);
  const reply = new Reply(turn, body.model.id);
  await reply.begin();
  const response = body.stream ? streamedCompletion(reply, body.includeUsage, headers) : await plainCompletion(reply);
  return { response, reply };
}

function kindOf(headers: Headers): Kind {
  const named = headers.get(KIND_HEADER) ?? "turn";
  const kind = KINDS.find((known) => known === named);
  if (!kind) throw badField(KIND_HEADER, `must be one of ${KINDS.join(", ")}`);
  return kind;
}

function taskOf(
  kind: Kind,
  { model, instructions, messages, tools }: CompletionRequest,
  settings: ChatOptions["settings"],
): Omit<ChatRequest, "cwd"> {
  const task = { model, instructions, messages };
  if (kind !== "turn") return { ...task, kind: "aside", tools: [] };
  if (settings.tools !== "cursor" || tools.length === 0) return { ...task, kind, tools };
  const shared = shareTools(tools);
  return { ...task, kind, tools: shared.tools, builtIns: { fenced: shared.fenced, approve: settings.approve } };
}
