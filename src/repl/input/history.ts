import { appendFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { makePrivateFolder, readText, writePrivate } from "../../core/files.ts";
import { type Env, foldersOf } from "../../core/folders.ts";
import { printable } from "../../core/printable.ts";

const KEPT = 1000;

/** Earlier prompts, oldest first. Its file has one JSON string a line, so that several terminals can append to it. */
export class PromptHistory {
  readonly entries: string[] = [];
  readonly #path: string;
  readonly #save: boolean;

  constructor(env: Env, { save = true } = {}) {
    this.#save = save;
    this.#path = join(foldersOf(env).state, "history.jsonl");
  }

  async load(): Promise<void> {
    const lines = ((await readText(this.#path)) ?? "").split("\n").filter(Boolean);
    const recent = lines.slice(-KEPT);
    if (lines.length > 2 * KEPT) await writePrivate(this.#path, `${recent.join("\n")}\n`);
    for (const line of recent) {
      // A line that a kill cut short parses to nothing.
      const [entry] = Bun.JSONL.parseChunk(line).values;
      if (typeof entry === "string") this.entries.push(printable(entry));
    }
  }

  /** As in a shell, a repeat is not kept, nor is a line that starts with a space. */
  async add(entry: string): Promise<void> {
    if (entry.startsWith(" ") || entry === this.entries.at(-1)) return;
    this.entries.push(entry);
    if (!this.#save) return;
    await makePrivateFolder(dirname(this.#path));
    // The first line end closes a line that a kill has torn.
    await appendFile(this.#path, `\n${JSON.stringify(entry)}\n`, { mode: 0o600 });
  }
}
