import type { ChatRequest } from "../bridge/request.ts";
import type { Turn } from "../core/events.ts";
import type { Chat, ProgramMemory } from "./memory.ts";
import type { Launch } from "./program.ts";

/**
 * Notes the model of each chat of a run. It also covers for a program that resumes a chat, from a picker of its own,
 * on the model that it was started with: that chat's requests go to the chat's model until the user chooses another.
 */
export class ChatModels {
  /** The chats that the user has written in during this run, the latest last. */
  readonly #used = new Map<string, Chat>();
  /** The earlier chats that are to keep their model. */
  readonly #kept: Map<string, Chat>;

  constructor(
    private readonly memory: ProgramMemory,
    private readonly launch: Pick<Launch, "menu" | "model">,
    toKeep: readonly Chat[],
  ) {
    this.#kept = new Map(toKeep.map((chat) => [chat.id, chat]));
    memory.onChoice = () => this.#kept.clear();
  }

  /** The ids of the chats that were used in this run, latest first. */
  get usedIds(): string[] {
    return [...this.#used.keys()].reverse();
  }

  async *respond(asked: ChatRequest, respond: (request: ChatRequest) => Turn): Turn {
    const kept = this.#keptChat(asked);
    const request = kept ? { ...asked, model: { id: kept.model, effort: kept.effort } } : asked;
    const tells = kept && isUsersTurn(request) && !this.#used.has(kept.id);
    for await (const event of respond(request)) {
      yield event;
      if (event.type !== "start") continue;
      this.#note(request);
      if (!tells) continue;
      const text = `This chat goes on with its own model, ${kept.model}, and not ${asked.model.id}. /model changes it.`;
      yield { type: "notice", text };
    }
  }

  #keptChat(request: ChatRequest): Chat | undefined {
    const { menu, model: starting } = this.launch;
    const chat = this.#kept.get(request.hostSession ?? "");
    const own = menu.find(chat?.model);
    if (!chat || !own || own.id === starting.id) return undefined;
    if (menu.find(request.model.id)?.id === starting.id) return chat;
    // A side request may have a model of its own, which is no choice of the user's.
    if (isUsersTurn(request)) this.#kept.delete(chat.id);
    return undefined;
  }

  #note(request: ChatRequest): void {
    const { hostSession: id, cwd, model } = request;
    if (id === undefined || !isUsersTurn(request)) return;
    const chat = { id, cwd, model: model.id, effort: model.effort };
    if (!Bun.deepEquals(chat, this.#used.get(id))) void this.memory.rememberChat(chat);
    this.#used.delete(id);
    this.#used.set(id, chat);
  }
}

function isUsersTurn({ kind, subagent, purpose }: ChatRequest): boolean {
  return kind === "turn" && !subagent && !purpose;
}
