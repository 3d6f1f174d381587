/** Reads the input items of the Responses API. */
import { type Part, textPart } from "../../core/content.ts";
import type { AssistantMessage } from "../../core/message.ts";
import type { Effort } from "../../core/model.ts";
import { type JsonObject, objectOrEmpty } from "../../wire/json.ts";
import { badField } from "../failure.ts";
import { checked, EffortName, optional, readImageUrl, string } from "./fields.ts";
import { ParsedHistory } from "./history.ts";
import { type Leniency, readableText } from "./leniency.ts";
import { type FlatTools, readCall } from "./responses-tools.ts";

const SUMMARY_REQUEST = `The conversation so far is about to be replaced by a summary, from which you will go on. Write that summary now, as your whole reply: the user's goals and constraints, what has been done and found, the files and commands that matter, and what is left.`;
const SUMMARY_HEADING = "The conversation so far was replaced by this summary of it:";

/** The items of one response make one message. Some items bring tools or options with them. */
export class ItemHistory extends ParsedHistory {
  /** The last item asks for a summary in place of a reply. */
  compacts = false;
  /** The effort that an item has set, which outranks the request's own. */
  effort: Effort | undefined;
  /** The last message that is no note is a tool's result. */
  #afterResult = false;

  constructor(
    leniency: Leniency,
    private readonly tools: FlatTools,
  ) {
    super(leniency);
  }

  protected add(item: JsonObject, field: string): void {
    this.compacts = item.type === "compaction_trigger";
    switch (item.type ?? "message") {
      case "message":
        return this.#addMessage(item, field);
      case "agent_message":
        return this.#addDelivery(this.#readParts(item.content, `${field}.content`));
      case "function_call":
      case "custom_tool_call":
      case "tool_search_call": {
        const call = readCall(item, field);
        this.#reply().calls.push(call);
        return;
      }
      case "function_call_output":
      case "custom_tool_call_output":
        return this.#addOutput(item, field);
      case "tool_search_output": {
        const names = this.tools.add(item.tools, `${field}.tools`).join(", ");
        return this.#addResult(item, field, [textPart(`Tools found: ${names || "none"}`)]);
      }
      case "additional_tools":
        this.tools.add(item.tools, `${field}.tools`);
        return;
      case "configuration_update": {
        const { effort } = objectOrEmpty(item.reasoning);
        this.effort = checked(optional(EffortName), effort, `${field}.reasoning.effort`) ?? this.effort;
        return;
      }
      case "compaction_trigger":
        return this.#addUser([textPart(SUMMARY_REQUEST)]);
      case "compaction":
        return this.#addUser([textPart(`${SUMMARY_HEADING}\n\n${decrypted(item, field)}`)]);
      // These two are a provider's record of its own work.
      case "reasoning":
      case "web_search_call":
        return;
      default:
        throw badField(`${field}.type`, "must be a message, reasoning, a tool call or its output");
    }
  }

  #addMessage({ role, content }: JsonObject, field: string): void {
    const texts = (): string[] => this.leniency.texts(content, `${field}.content`, readTextContent);
    if (role === "user") this.#addUser(this.#readParts(content, `${field}.content`));
    else if (role === "assistant") this.#reply().text += texts().join("");
    else if (role === "system" || role === "developer") this.addSystem(texts());
    else throw badField(`${field}.role`, "must be system, developer, user or assistant");
  }

  /** A named output that answers no call is how Codex hands over a goal, or the task of a new thread. */
  #addOutput(item: JsonObject, field: string): void {
    const content = this.#readParts(item.output ?? [], `${field}.output`);
    if (item.call_id == null && typeof item.name === "string") this.#addDelivery(content);
    else this.#addResult(item, field, content);
  }

  #addResult(item: JsonObject, field: string, content: Part[]): void {
    this.messages.push({ role: "tool", callId: string(item.call_id, `${field}.call_id`), content });
    this.#afterResult = true;
  }

  #addUser(content: Part[]): void {
    this.messages.push({ role: "user", content });
    this.#afterResult = false;
  }

  /** Adds a message that is not the user's. After a result it becomes a note, and so costs no prompt. */
  #addDelivery(content: Part[]): void {
    if (this.#afterResult && content.every((part) => part.type === "text"))
      this.addNotes(content.map(({ text }) => text));
    else this.#addUser(content);
  }

  #reply(): AssistantMessage {
    const last = this.messages.at(-1);
    if (last?.role === "assistant") return last;
    const reply: AssistantMessage = { role: "assistant", text: "", calls: [] };
    this.messages.push(reply);
    this.#afterResult = false;
    return reply;
  }

  #readParts(content: unknown, contentField: string): Part[] {
    return this.leniency.parts(content, contentField, (part, field) => {
      if (part.type === "input_image") return readImageUrl(part.image_url, `${field}.image_url`);
      if (part.type === "encrypted_content") return textPart(decrypted(part, field));
      return textPart(readTextContent(part, field, '"input_text" or "input_image"'));
    });
  }
}

/** Only OpenAI encrypts this field. From a Cursor model it holds plain text. */
function decrypted({ encrypted_content: content }: JsonObject, field: string): string {
  const text = readableText(string(content, `${field}.encrypted_content`));
  if (!text) throw badField(`${field}.encrypted_content`, "can be read only by the provider that wrote it");
  return text;
}

function readTextContent(part: JsonObject, field: string, types = '"input_text" or "output_text"'): string {
  if (part.type === "refusal") return string(part.refusal, `${field}.refusal`);
  if (part.type === "text" || part.type === "input_text" || part.type === "output_text")
    return string(part.text, `${field}.text`);
  throw badField(`${field}.type`, `must be ${types}`);
}
