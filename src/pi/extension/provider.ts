import { isDeepStrictEqual } from "node:util";
import type { Effort } from "../../core/model.ts";
import { CARD_TOOL, type PiSetup, type ShimReply, type ShimRequest } from "../protocol.ts";
import { Compaction } from "./compaction.ts";
import type { ShimConnection } from "./connection.ts";
import { MessageStream } from "./message-stream.ts";
import type {
  ContextMessage,
  Pi,
  PiContext,
  SessionEntry,
  StreamContext,
  StreamModel,
  StreamOptions,
} from "./pi-api.ts";

/** Pi offers no model of a provider without a key. This one stands for whatever login the Cursor CLI has. */
export const NO_KEY = "cursorx-uses-the-cli-login";

/** In the system prompt with which every Pi asks for the summary of a history or a branch. */
const SUMMARISER = "You are a context summarization assistant";

/** What `before_provider_request` is shown, and may change: all that reaches Cursor, but for the credentials. */
interface ProviderPayload extends StreamContext {
  model: string;
  reasoning?: Effort;
  toolChoice?: StreamOptions["toolChoice"];
}

/** Answers Pi's requests for the provider. */
export class CursorProvider {
  readonly compaction = new Compaction();
  /** The cards at which the shim holds a turn, each with the history that led to it. */
  readonly #held = new Map<string, ContextMessage[]>();
  /** Pi runs no `before_provider_request` for its summaries, which quote the history, so they borrow a turn's. */
  #onPayload: StreamOptions["onPayload"];

  constructor(
    readonly pi: Pi,
    readonly connection: ShimConnection,
  ) {}

  readonly stream = (model: StreamModel, context: StreamContext, options: StreamOptions = {}): MessageStream => {
    const stream = new MessageStream(model);
    this.#answer(model, context, options, stream).catch((error: unknown) => stream.fail("error", String(error)));
    return stream;
  };

  async #answer(
    model: StreamModel,
    context: StreamContext,
    options: StreamOptions,
    stream: MessageStream,
  ): Promise<void> {
    const history = context.messages.filter(({ role }) => role !== "system");
    const card = this.#cardToResume(history);
    const shownByPi = this.#findSaved(readSession(options)) !== undefined;
    const request: ShimRequest = card ? { type: "resume", card } : await this.#turnRequest(model, context, options);

    // Each reply waits for the hooks that observe it, and for the replies before it.
    let shown: Promise<unknown> | undefined;
    const onReply = (reply: ShimReply): void => {
      shown ??= (async () => options.onResponse?.({ status: 200, headers: {} }, model))();
      shown = shown.then(async () => {
        await options.onProviderStreamEvent?.(reply, model);
        if (reply.type === "call" && reply.call.name === CARD_TOOL) this.#held.set(reply.call.id, history);
        stream.add(reply);
      });
    };
    const closing = await this.connection.request(request, options.signal, onReply);
    await shown;
    if (closing.type === "done") stream.finish(closing);
    else stream.fail(options.signal?.aborted ? "aborted" : "error", closing.message);
    if (shownByPi) this.compaction.noteReply(context, await stream.result());
  }

  /** What Pi has saved of this session, if it is the one that Pi shows and not a subagent's. */
  #findSaved(session: string | undefined): PiContext["sessionManager"] | undefined {
    const saved = this.connection.context?.sessionManager;
    return session === saved?.getSessionId() ? saved : undefined;
  }

  #cardToResume(history: ContextMessage[]): string | undefined {
    const at = history.findLastIndex(({ toolCallId }) => toolCallId);
    const card = history[at]?.toolCallId ?? "";
    const before = this.#held.get(card);
    this.#held.delete(card);
    return before && !isSteered(history, at, before) ? card : undefined;
  }

  async #turnRequest(model: StreamModel, asked: StreamContext, options: StreamOptions): Promise<ShimRequest> {
    const setup = gatherSetup(this.pi, this.connection.context, model, options);
    const summary =
      !readSession(options) && JSON.stringify(asked.systemPrompt ?? asked.messages[0] ?? "").includes(SUMMARISER);
    const unquoted = summary ? this.compaction.unquote(asked, options.signal) : undefined;
    const context = unquoted?.history ?? asked;
    const session = unquoted ? this.connection.context?.sessionManager.getSessionId() : readSession(options);
    const branch = this.#findSaved(session)?.getBranch();
    // An older Pi, which has a `systemPrompt`, may not yet have saved the user's latest message.
    const messages = branch && !("systemPrompt" in context) ? withNotes(context.messages, branch) : context.messages;

    const onPayload = options.onPayload ?? (summary ? this.#onPayload : undefined);
    this.#onPayload = options.onPayload ?? this.#onPayload;
    let payload: ProviderPayload = {
      model: model.id,
      reasoning: setup.effort,
      toolChoice: options.toolChoice,
      ...context,
      messages: unquoted ? [...messages, unquoted.request] : messages,
    };
    if (onPayload) {
      // A hook may edit the payload in place, so it gets a copy, and Pi's history stays as it is.
      const copy: unknown = JSON.parse(JSON.stringify(payload));
      payload = ((await onPayload(copy, model)) ?? copy) as ProviderPayload;
    }
    const choices = { model: payload.model, effort: payload.reasoning, toolChoice: payload.toolChoice };
    return { type: "turn", ...setup, ...choices, session, summary, context: payload };
  }
}

export function gatherSetup(
  pi: Pi,
  context: PiContext | undefined,
  model: StreamModel,
  options: StreamOptions,
): PiSetup {
  return {
    cwd: context?.cwd ?? process.cwd(),
    model: model.id,
    effort: model.reasoning ? (options.reasoning ?? "none") : undefined,
    apiKey: (options.apiKey !== NO_KEY && options.apiKey) || undefined,
    env: options.env,
    ephemeral: context && !context.sessionManager.getSessionFile(),
    noMcp: process.argv.includes("--no-mcp"),
    notReadOnly: pi
      .getAllTools()
      .flatMap(({ name, annotations }) => (annotations && !annotations.readOnlyHint ? [name] : [])),
  };
}

/** Pi 1 makes up a session for each one-off request, and marks it by its `cacheRetention`. */
function readSession({ cacheRetention, sessionId }: StreamOptions): string | undefined {
  return cacheRetention === "none" ? undefined : sessionId;
}

/** Pi passes an extension's messages off as the user's. Its session has them as another type of entry, or not at all. */
function withNotes(messages: ContextMessage[], branch: SessionEntry[]): ContextMessage[] {
  const wording = (content: unknown): string =>
    JSON.stringify(typeof content === "string" ? [{ type: "text", text: content }] : content);
  const times = new Set<number | undefined>(
    branch.map(({ message, timestamp }) => message?.timestamp ?? Date.parse(timestamp)),
  );
  const custom = new Set(branch.flatMap(({ type, content }) => (type === "custom_message" ? [wording(content)] : [])));
  const isNote = ({ role, timestamp, content }: ContextMessage): boolean =>
    role === "user" && (!times.has(timestamp) || (custom.size > 0 && custom.has(wording(content))));
  // An extension that makes every message anew leaves no way to tell.
  if (messages.every((message) => message.role !== "user" || isNote(message))) return messages;
  return messages.map((message) => (isNote(message) ? { ...message, note: true } : message));
}

/**
 * Whether anything new follows the card's result at `at`. Some extensions end every request with the same
 * reminder, and to cancel the turn for that would have the model begin again after each of its calls.
 */
function isSteered(history: ContextMessage[], at: number, before: ContextMessage[]): boolean {
  const following = history.length - at - 1;
  const ending = (messages: ContextMessage[]): unknown[] =>
    messages.slice(-following - 1).map(({ content }) => content);
  return following > 0 && !isDeepStrictEqual(ending(history.toSpliced(at - 1, 2)), ending(before));
}
