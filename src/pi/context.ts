/** Reads the context that Pi hands to a provider. Up to 0.85 the prompt and tools are fields; since then, messages. */
import * as v from "valibot";
import { type Part, textOf, textPart } from "../core/content.ts";
import type { HostCall } from "../core/events.ts";
import type { AssistantMessage, HostTool, Message } from "../core/message.ts";
import { activityLine } from "./cards.ts";
import { CARD_TOOL, MEANWHILE } from "./protocol.ts";
import { checked } from "./requests.ts";

const fields = v.record(v.string(), v.unknown());
const Tool = v.object({ name: v.string(), description: v.optional(v.string(), ""), parameters: fields });

const Content = v.pipe(
  v.unknown(),
  v.transform((content) => (typeof content === "string" ? [textPart(content)] : content)),
  v.array(
    v.variant("type", [
      v.object({ type: v.literal("text"), text: v.string() }),
      v.object({ type: v.literal("image"), mimeType: v.string(), data: v.string() }),
    ]),
  ),
);

const Block = v.variant("type", [
  v.object({ type: v.literal("text"), text: v.string(), cursorPlan: v.optional(v.boolean()) }),
  v.object({ type: v.literal("toolCall"), id: v.string(), name: v.string(), arguments: v.nullish(fields, {}) }),
  // Thinking, and whatever other providers keep for themselves.
  v.pipe(
    v.object({ type: v.pipe(v.string(), v.notValues(["text", "toolCall"])) }),
    v.transform(() => ({ type: "other" as const })),
  ),
]);

const System = v.object({
  role: v.literal("system"),
  content: v.optional(Content, ""),
  sections: v.optional(v.record(v.string(), v.nullable(v.string())), {}),
  toolsAdded: v.optional(v.array(Tool), []),
  toolsRemoved: v.optional(v.array(v.object({ name: v.string() })), []),
});

const Assistant = v.object({
  role: v.literal("assistant"),
  content: v.array(Block),
  stopReason: v.optional(v.string()),
  cursorActivity: v.optional(v.array(v.string()), []),
});

const Context = v.object({
  systemPrompt: v.optional(v.string(), ""),
  tools: v.optional(v.array(Tool), []),
  messages: v.array(
    v.variant("role", [
      System,
      Assistant,
      v.object({ role: v.literal("user"), content: Content, note: v.optional(v.boolean()) }),
      v.object({
        role: v.literal("toolResult"),
        toolCallId: v.string(),
        toolName: v.string(),
        content: Content,
        isError: v.optional(v.boolean()),
      }),
    ]),
  ),
});
type ProviderContext = v.InferOutput<typeof Context>;

export interface PiConversation {
  instructions: string;
  /** Cards and plans are only `activity` here: the session that made them needs no telling. */
  messages: Message[];
  tools: HostTool[];
  /** Whether Pi would accept a call to the card tool. `--tools` and other extensions can switch it off. */
  cards: boolean;
}

export function readContext(value: unknown): PiConversation {
  const context = checked(Context, value, "context");
  const { instructions, tools } = foldSystemMessages(context);
  const cards = tools.delete(CARD_TOOL);
  return { instructions, messages: readHistory(context.messages), tools: [...tools.values()], cards };
}

/** Each system message is a change to the prompt and the tools before it. */
function foldSystemMessages(context: ProviderContext): { instructions: string; tools: Map<string, HostTool> } {
  const paragraphs = [context.systemPrompt];
  const sections: Record<string, string | null> = {};
  const tools = new Map(context.tools.map((tool) => [tool.name, tool]));
  for (const message of context.messages) {
    if (message.role !== "system") continue;
    paragraphs.push(textOf(message.content));
    Object.assign(sections, message.sections);
    for (const { name } of message.toolsRemoved) tools.delete(name);
    for (const tool of message.toolsAdded) tools.set(tool.name, tool);
  }
  return { instructions: [...paragraphs, ...Object.values(sections)].filter(Boolean).join("\n\n"), tools };
}

function readHistory(messages: ProviderContext["messages"]): Message[] {
  const failures = new Map<string, Part[]>();
  for (const message of messages) {
    if (message.role === "toolResult" && message.isError) failures.set(message.toolCallId, message.content);
  }
  return messages.flatMap((message): Message[] => {
    if (message.role === "user")
      return [{ role: "user", content: message.note ? asNote(message.content) : message.content }];
    if (message.role === "assistant") return [readReply(message, failures)];
    if (message.role === "system" || message.toolName === CARD_TOOL) return [];
    return [{ role: "tool", callId: message.toolCallId, content: message.content, isError: message.isError }];
  });
}

function asNote(content: Part[]): Part[] {
  return content.map((part) => (part.type === "text" ? { ...part, note: true } : part));
}

function readReply(message: v.InferOutput<typeof Assistant>, failures: Map<string, Part[]>): AssistantMessage {
  const cutShort = message.stopReason === "error" || message.stopReason === "aborted";
  const texts: string[] = [];
  const calls: HostCall[] = [];
  const activity = [...message.cursorActivity];
  for (const block of message.content) {
    if (block.type === "text") (block.cursorPlan ? activity : texts).push(block.text);
    if (block.type !== "toolCall") continue;
    const { id, name, arguments: given } = block;
    if (name === CARD_TOOL) {
      const failure = failures.get(id);
      activity.push(activityLine(`${String(given.tool)} ${String(given.subject)}`, failure !== undefined));
      if (failure) activity.push(...callsBehind(failure));
    } else if (!cutShort) {
      // Pi runs no call of a message that failed or was stopped.
      calls.push({ id, name, arguments: given });
    }
  }
  return { role: "assistant", text: texts.join("\n\n"), calls, activity, cutShort };
}

/** A card that was stopped begins by naming the calls whose own cards never came. */
function callsBehind(result: Part[]): string[] {
  const text = textOf(result);
  if (!text.startsWith(MEANWHILE)) return [];
  return text.split("\n").flatMap((line) => (line.startsWith(MEANWHILE) ? [line.slice(MEANWHILE.length)] : []));
}
