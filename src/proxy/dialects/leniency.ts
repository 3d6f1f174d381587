/**
 * What becomes of the things in a request that Cursor cannot take. A library's caller gets a refusal, and can mend the
 * request. A host's user cannot, and the host sends its history again with every message, so one refusal would end the
 * conversation. There, what holds text is passed on as text, and the rest is left out with a notice.
 */
import type * as v from "valibot";
import { type Part, textPart } from "../../core/content.ts";
import { isObject, type JsonObject, objectOrEmpty } from "../../wire/json.ts";
import { Refusal } from "../failure.ts";
import { checked, object, objects, parts } from "./fields.ts";

type Reader<T> = (entry: JsonObject, field: string) => T;

/** Something that was left out. */
export interface Omission {
  /** As the user is told of it: `the tool image_generation`. */
  what: string;
  /** Tells two of a kind apart in the history. */
  field?: string;
}

/** Keeps the model from answering as if it had seen the part. */
const PLACEHOLDER = "[An attachment is left out here: only text and images reach this model.]";
const ATTACHMENT = /file|image|audio|video|document/;
const BOOKKEEPING = /^(?:type|id|role|status|signature|caller|cache_control)$|_(?:id|type)$|metadata/;
/** Base64, or what OpenAI has encrypted. */
const OPAQUE = /^(?:data:[\w/+.-]+;|gAAAA|[\w+/=-]{200})/;
/** Without these, the model would answer another conversation than the host's. */
const HISTORY_FIELDS = ["messages", "input", "thread", "conversation", "prompt", "previous_response_id"];

export class Leniency {
  readonly omissions: Omission[] = [];

  constructor(readonly lenient: boolean) {}

  /** Checks the request's options. A host's option that is refused is left out. */
  options<Schema extends v.GenericSchema>(schema: Schema, json: JsonObject): v.InferOutput<Schema> {
    return this.#attempt(
      () => checked(schema, json),
      (refusal) => {
        const name = /^\w*/.exec(refusal.param ?? "")![0];
        if (json[name] === undefined || HISTORY_FIELDS.includes(name)) throw refusal;
        this.omissions.push({ what: `the option ${name}` });
        return this.options(schema, { ...json, [name]: undefined });
      },
    );
  }

  /** Reads each tool of a list. */
  tools<T>(list: unknown, listField: string, read: Reader<T[]>): T[] {
    return objects(list, listField, (tool, field) =>
      this.#attempt(
        () => read(tool, field),
        () => {
          this.omissions.push({ what: label("tool", tool.name ?? tool.type) });
          return [];
        },
      ),
    ).flat();
  }

  /** Reads each item of a history. One that `read` refuses goes to `addNote`, if it holds text. */
  items(list: unknown[], listField: string, read: Reader<void>, addNote: (text: string) => void): void {
    for (const [index, item] of list.entries()) {
      const field = `${listField}[${index}]`;
      this.#attempt(
        () => read(object(item, field), field),
        () => {
          const { type, role } = objectOrEmpty(item);
          const text = readableText(item);
          if (text) addNote(`[${label("item", type ?? role)}]\n${text}`);
          else this.omissions.push({ what: label("item", type ?? role), field });
        },
      );
    }
  }

  /** Reads the content of a user's message or of a result. */
  parts(content: unknown, contentField: string, read: Reader<Part | Part[]>): Part[] {
    return parts(content, contentField, (part, field) =>
      this.#attempt(
        () => read(part, field),
        () => textPart(this.#salvage(part, field) ?? PLACEHOLDER),
      ),
    ).flat();
  }

  /** Reads content that can only be text, and may be missing. */
  texts(content: unknown, contentField: string, read: Reader<string>): string[] {
    return parts(content ?? [], contentField, (part, field) =>
      this.#attempt<string | string[]>(
        () => read(part, field),
        () => this.#salvage(part, field) ?? [],
      ),
    ).flat();
  }

  /** An attachment's name or address is not its text. */
  #salvage(part: JsonObject, field: string): string | undefined {
    const text = typeof part.type === "string" && ATTACHMENT.test(part.type) ? "" : readableText(part);
    if (!text) this.omissions.push({ what: label("attachment", part.type), field });
    return text || undefined;
  }

  #attempt<T>(read: () => T, instead: (refusal: Refusal) => T): T {
    try {
      return read();
    } catch (error) {
      if (!this.lenient || !(error instanceof Refusal)) throw error;
      return instead(error);
    }
  }
}

/** Every string in `value` that a model could read, one to a line. */
export function readableText(value: unknown): string {
  if (typeof value === "string") return OPAQUE.test(value) || !/\S/.test(value) ? "" : value;
  if (isObject(value))
    return readableText(Object.entries(value).flatMap(([key, inner]) => (BOOKKEEPING.test(key) ? [] : [inner])));
  return Array.isArray(value) ? value.map(readableText).filter(Boolean).join("\n") : "";
}

function label(kind: string, name: unknown): string {
  return typeof name === "string" && /^[\w.-]{1,64}$/.test(name) ? `the ${kind} ${name}` : `an unnamed ${kind}`;
}
