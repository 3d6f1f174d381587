/** A host that talks to the bridge itself, for what no one dialect can say. */
import { type KnownConversation, NOTHING_SEEN, seenAfterReply, seenAfterRequest } from "../../src/bridge/match.ts";
import { PreparedRequest } from "../../src/bridge/prepared-request.ts";
import type { ChatRequest } from "../../src/bridge/request.ts";
import { textPart } from "../../src/core/content.ts";
import type { CursorxError } from "../../src/core/errors.ts";
import type { HostCall, TurnEvent } from "../../src/core/events.ts";
import type { HostTool, Message, ToolRole } from "../../src/core/message.ts";
import { Memory } from "../../src/engine/memory.ts";
import type { Rig } from "./rig.ts";
import { finish, type FinishedTurn } from "./turns.ts";

export const user = (text: string): Message => ({ role: "user", content: [textPart(text)] });
export const note = (text: string): Message => ({ role: "user", content: [{ ...textPart(text), note: true }] });
export const result = (callId: string, text: string): Message => ({ role: "tool", callId, content: [textPart(text)] });

export function reply(text: string, ...callIds: string[]): Message {
  return { role: "assistant", text, calls: callIds.map((id) => ({ id, name: "read", arguments: {} })) };
}

export function hostTool(name: string, role?: ToolRole, description = ""): HostTool {
  return { name, role, description, parameters: { type: "object" } };
}

export const REQUEST: ChatRequest = {
  kind: "turn",
  cwd: "/project",
  model: { id: "auto" },
  instructions: "Be brief.",
  messages: [],
  tools: [hostTool("read", "read"), hostTool("bash", "shell")],
};

export function prepared(messages: Message[], fields: Partial<ChatRequest> = {}): PreparedRequest {
  return new PreparedRequest({ ...REQUEST, messages, ...fields });
}

/** A conversation that has seen `history`. A last reply is its own, and a last `"cut"` one that was cut short. */
export function knowing(history: (Message | "cut")[], fields: Partial<ChatRequest> = {}): KnownConversation {
  const last = history.at(-1)!;
  const answer = last === "cut" ? "partial" : last.role === "assistant" ? last : "none";
  const request = prepared((answer === "none" ? history : history.slice(0, -1)) as Message[], fields);
  const seen = seenAfterReply(seenAfterRequest(NOTHING_SEEN, request), request.history, answer);
  const {
    chat,
    briefing,
    history: { noteKeys },
  } = request;
  const told = {
    entries: seen.marks.length,
    instructions: chat.instructions,
    briefing: briefing.digest,
    notes: noteKeys,
  };
  const { record } = new Memory(typeof answer === "object" ? { told, held: told } : { told });
  return { scope: request.digests.scope, hostSession: fields.hostSession, seen, memory: record };
}

/** The fields of a request count for this one only. */
interface Sending extends Partial<ChatRequest> {
  signal?: AbortSignal;
  onEvent?: (event: TurnEvent) => unknown;
  onWait?: (notice: string) => void;
}

interface Received extends FinishedTurn {
  calls: HostCall[];
  error?: CursorxError;
  tokens?: number;
}

export class Host {
  /** Tests may change any field between requests. */
  readonly chat: ChatRequest;

  constructor(
    private readonly rig: Pick<Rig, "cli" | "bridge">,
    setup: Partial<ChatRequest> = {},
  ) {
    this.chat = { ...REQUEST, cwd: rig.cli.workspace, messages: [], ...setup };
  }

  /** Sends the history as it is, and leaves it so. */
  async send({ signal, onEvent, onWait, ...fields }: Sending = {}): Promise<Received> {
    const request = { ...this.chat, messages: [...this.chat.messages], ...fields };
    const turn = await finish(this.rig.bridge.respond(request, signal, onWait), onEvent);
    const calls = turn.all("host_call").map(({ call }) => call);
    return {
      ...turn,
      calls,
      error: turn.all("error")[0]?.error,
      tokens: turn.all("usage")[0]?.usage.context?.inputTokens,
    };
  }

  /** Adds the messages, and then a whole reply to them, to the history. */
  async next(messages: Message[], options?: Sending): Promise<Received> {
    this.chat.messages.push(...messages);
    const answer = await this.send(options);
    if (!answer.error) this.chat.messages.push({ role: "assistant", text: answer.text, calls: answer.calls });
    return answer;
  }

  ask(text: string, options?: Sending): Promise<Received> {
    return this.next([user(text)], options);
  }

  report({ calls }: Received, text = "ok", ...extra: Message[]): Promise<Received> {
    return this.next([...calls.map(({ id }) => result(id, text)), ...extra]);
  }
}
