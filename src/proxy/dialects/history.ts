import { textPart } from "../../core/content.ts";
import type { Message } from "../../core/message.ts";
import type { JsonObject } from "../../wire/json.ts";
import { badField } from "../failure.ts";
import type { Leniency } from "./leniency.ts";

/** A request's system prompt and messages, as they are read. Each dialect says how to read one entry. */
export abstract class ParsedHistory {
  readonly instructions: string[] = [];
  readonly messages: Message[] = [];

  constructor(protected readonly leniency: Leniency) {}

  /** Throws a `Refusal` for an entry that it cannot read. */
  protected abstract add(entry: JsonObject, field: string): void;

  addAll(entries: unknown[], listField: string): void {
    const add = (entry: JsonObject, field: string): void => this.add(entry, field);
    this.leniency.items(entries, listField, add, (text) => this.addNotes([text]));
  }

  /** The leading system messages are the instructions. A later one keeps its place, as a note. */
  addSystem(texts: string[]): void {
    if (texts.length === 0) return;
    if (this.messages.length === 0) this.instructions.push(texts.join("\n"));
    else this.addNotes(texts);
  }

  protected addNotes(texts: string[]): void {
    this.messages.push({ role: "user", content: texts.map((text) => ({ type: "text", text, note: true })) });
  }

  /** Where there are only instructions, they are what is asked. `field` names the history in a refusal. */
  finish(field: string): { instructions: string[]; messages: Message[] } {
    const { instructions, messages } = this;
    if (messages.length > 0) return { instructions, messages };
    if (instructions.length === 0) throw badField(field, "must hold a user message");
    return { instructions: [], messages: [{ role: "user", content: instructions.map((text) => textPart(text)) }] };
  }
}
