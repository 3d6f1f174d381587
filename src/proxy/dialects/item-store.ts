/** What the Responses API lets a later request name by its id. It lives in memory, and the least recently used goes first. */
import type { Credentials } from "../../cursor/session.ts";
import type { JsonObject } from "../../wire/json.ts";

/** In characters of JSON, for the output items and again for the responses. */
const STORE_SIZE = 32 * 2 ** 20;

/** The store as one Cursor key sees it. A look-up gives nothing for an id that is unknown, dropped or another key's. */
export interface ScopedItems {
  item(id: string): JsonObject | undefined;
  /** The input and the output of a response, after those of all the responses that it continued. */
  conversation(responseId: string): unknown[] | undefined;
  keep(response: { id: string; previous?: string; input: unknown[]; output: { id: string }[] }): void;
}

interface StoredResponse {
  previous?: string;
  items: unknown[];
}

export class ItemStore {
  // There are two caches, since some clients send their whole history each time, which would push out the items that they refer to.
  readonly #items: JsonCache<JsonObject>;
  readonly #responses: JsonCache<StoredResponse>;

  constructor(size = STORE_SIZE) {
    this.#items = new JsonCache(size);
    this.#responses = new JsonCache(size);
  }

  scopedTo(credentials: Credentials | undefined): ScopedItems {
    const scopedKey = (id: string): string => JSON.stringify([credentials?.apiKey, id]);
    return {
      item: (id) => this.#items.get(scopedKey(id)),
      conversation: (responseId) => {
        const chain: unknown[][] = [];
        for (let id: string | undefined = responseId; id !== undefined;) {
          const response = this.#responses.get(scopedKey(id));
          if (!response) return undefined;
          chain.push(response.items);
          id = response.previous;
        }
        return chain.reverse().flat();
      },
      keep: ({ id, previous, input, output }) => {
        for (const item of output) this.#items.set(scopedKey(item.id), item);
        this.#responses.set(scopedKey(id), { previous, items: [...input, ...output] });
      },
    };
  }
}

/** Values are kept as text, so that their size is known and they hold on to nothing else. */
class JsonCache<Value> {
  readonly #entries = new Map<string, string>();
  #used = 0;

  constructor(private readonly size: number) {}

  get(key: string): Value | undefined {
    const json = this.#entries.get(key);
    if (json === undefined) return undefined;
    this.#entries.delete(key);
    this.#entries.set(key, json);
    return JSON.parse(json) as Value;
  }

  /** `key` is a new one. */
  set(key: string, value: Value): void {
    const json = JSON.stringify(value);
    if (key.length + json.length > this.size) return;
    this.#entries.set(key, json);
    this.#used += key.length + json.length;
    for (const [oldKey, oldJson] of this.#entries) {
      if (this.#used <= this.size) break;
      this.#entries.delete(oldKey);
      this.#used -= oldKey.length + oldJson.length;
    }
  }
}
