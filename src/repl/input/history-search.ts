import { oneLine } from "../../core/printable.ts";
import type { Key } from "./keyboard.ts";
import { literal } from "./paste.ts";

/** Ctrl-R: looks back through earlier entries for the text that is being typed, whatever its case. */
export class HistorySearch {
  #query = "";
  /** The entry that is shown. It stays when the query stops matching. */
  #index: number;
  #failed = false;

  constructor(private readonly entries: readonly string[]) {
    this.#index = entries.length;
  }

  get found(): string | undefined {
    return this.entries[this.#index];
  }

  get label(): string {
    return `${this.#failed ? "No earlier prompt has" : "Search"}: ${oneLine(this.#query)}`;
  }

  /** Returns false for a key that is not the search's, and so ends it. */
  press({ name, text }: Key): boolean {
    if (name === "text") this.#find(this.#query + literal(text), () => true);
    else if (name === "backspace") this.#find(this.#query.replace(/.$/su, ""), () => true, this.entries.length);
    else if (name === "ctrl-r") this.#find(this.#query, (entry) => entry !== this.found);
    else return false;
    return true;
  }

  #find(query: string, isNew: (entry: string) => boolean, from = this.#index): void {
    const wanted = query.toLowerCase();
    const index = this.entries.findLastIndex(
      (entry, at) => at <= from && isNew(entry) && literal(entry).toLowerCase().includes(wanted),
    );
    this.#query = query;
    this.#failed = index < 0;
    if (index >= 0) this.#index = index;
  }
}
