/** OpenAI's `messages`, checked and turned into the bridge's history. */
import * as v from "valibot";
import type { Message } from "../../core/message.ts";
import { type ImagePart, type Part, textOf, textPart } from "../../core/content.ts";
import { nestsTooDeep } from "../body.ts";

const IMAGE_URL = /^data:(image\/[\w.+-]+)(?:;[\w-]+=[^;,]*)*;base64,(?=.)/i;
/** How OpenCode 2 marks a tool that failed. The dialect itself has no way to. */
const FAILED_TOOL = '{"error":{"type":';

const TextPart = v.object({ type: v.literal("text"), text: v.string() });
const RefusalPart = v.object({ type: v.literal("refusal"), refusal: v.string() });
const ImageUrlPart = v.object({
  type: v.literal("image_url"),
  image_url: v.object({
    url: v.pipe(
      v.string(),
      v.regex(IMAGE_URL, "must be a base64 data URL of an image, since cursorx fetches no remote images"),
    ),
  }),
});

const Text = content(v.variant("type", [TextPart, RefusalPart]));
const TextAndImages = content(v.variant("type", [TextPart, ImageUrlPart]));

const ToolCall = v.object({ id: v.string(), function: v.object({ name: v.string(), arguments: v.string() }) });

export const WireMessage = v.variant("role", [
  v.object({ role: v.literal("tool"), tool_call_id: v.string(), content: v.nullish(TextAndImages) }),
  v.object({
    role: v.literal("assistant"),
    content: v.nullish(Text),
    reasoning_content: v.nullish(v.string()),
    tool_calls: v.nullish(v.array(ToolCall)),
  }),
  v.object({ role: v.literal("user"), content: TextAndImages }),
  v.object({ role: v.picklist(["system", "developer"]), content: Text }),
]);

type WireMessage = v.InferOutput<typeof WireMessage>;
type WirePart = v.InferOutput<typeof TextPart | typeof RefusalPart | typeof ImageUrlPart>;

/** The leading system messages are the instructions. A later one keeps its place in the history. */
export function historyOf(wire: WireMessage[]): { instructions: string; messages: Message[] } {
  const instructions: string[] = [];
  const messages: Message[] = [];
  for (const message of wire) {
    const leading = messages.length === 0 && (message.role === "system" || message.role === "developer");
    if (leading) instructions.push(textOf(partsOf(message.content)));
    else messages.push(messageOf(message));
  }
  return { instructions: instructions.join("\n\n"), messages };
}

function messageOf(message: WireMessage): Message {
  const content = partsOf(message.content);
  switch (message.role) {
    case "user":
      return { role: "user", content };
    case "system":
    case "developer":
      return { role: "user", content: [textPart(`<system-update>\n${textOf(content)}\n</system-update>`)] };
    case "assistant":
      return {
        role: "assistant",
        text: content.reduce((text, part) => (part.type === "text" ? text + part.text : text), ""),
        reasoning: message.reasoning_content || undefined,
        calls: (message.tool_calls ?? []).map(({ id, function: call }) => ({
          id,
          name: call.name,
          arguments: argumentsOf(call.arguments),
        })),
      };
    case "tool": {
      const isError = typeof message.content === "string" && message.content.startsWith(FAILED_TOOL);
      return { role: "tool", callId: message.tool_call_id, content, isError };
    }
  }
}

function partsOf(content: string | WirePart[] | null | undefined): Part[] {
  if (typeof content === "string") return [textPart(content)];
  return (content ?? []).map((part) => {
    if (part.type === "image_url") return imageOf(part.image_url.url);
    return textPart(part.type === "text" ? part.text : part.refusal);
  });
}

function imageOf(url: string): ImagePart {
  const [head, mimeType] = IMAGE_URL.exec(url)!;
  return { type: "image", mimeType: mimeType!.toLowerCase(), data: url.slice(head.length) };
}

/** Another provider's history can hold broken arguments. They are kept as text, so that the conversation goes on. */
function argumentsOf(json: string): Record<string, unknown> {
  try {
    const value: unknown = nestsTooDeep(json) ? undefined : JSON.parse(json || "{}");
    if (typeof value === "object" && value !== null && !Array.isArray(value)) return value as Record<string, unknown>;
  } catch {
    // Falls through to the text.
  }
  return { unparsed: json };
}

/** Chooses by the input's type, where a union would blame the whole content for a fault in one part. */
function content<Part extends v.GenericSchema>(part: Part) {
  const [whole, parts] = [v.string(), v.array(part, "must be a string or an array of parts")];
  return v.lazy((input) => (typeof input === "string" ? whole : parts));
}
