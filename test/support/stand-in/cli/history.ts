import type { Database } from "bun:sqlite";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ContextEntry } from "../contract.ts";
import { openStore, rootBlob, writeCheckpoint } from "../store.ts";
import type { Call, Outcome } from "./calls.ts";
import { readJson, writeJson, writeText } from "./profile.ts";

/** `shown` is what the client saw of a tool, kept for a replay. */
export type Step = ContextEntry & { shown?: { call: Call; outcome: Outcome } };

export interface Meta {
  cwd: string;
  title: string;
  updatedAt: string;
  hasConversation: boolean;
  /** Print mode does not read them again when it resumes. */
  rules?: string;
}

/** Cursor's own instructions, which every model call pays for. */
export const SYSTEM_TOKENS = 16_700;

/** A session's finished turns, in a folder of the profile. */
export class History {
  readonly turns: Step[][] = [];
  #store: Database | undefined;

  constructor(private readonly folder: string) {}

  meta(): Meta | undefined {
    return readJson(join(this.folder, "meta.json"));
  }

  describe(cwd: string, title: string, rules?: string): void {
    const meta: Meta = {
      cwd,
      title,
      rules,
      updatedAt: new Date().toISOString(),
      hasConversation: this.turns.length > 0,
    };
    writeJson(join(this.folder, "meta.json"), meta);
  }

  load(): void {
    const path = join(this.folder, "turns.jsonl");
    const lines = existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
    this.turns.push(...lines.map((line) => JSON.parse(line) as Step[]));
  }

  add(turn: Step[]): void {
    this.turns.push(turn);
    writeText(join(this.folder, "turns.jsonl"), `${JSON.stringify(turn)}\n`, "a");
  }

  /** `steps` are those of a turn that is under way. */
  tokens(steps: Step[] = []): number {
    return Math.ceil(JSON.stringify([...this.context(), ...steps.map(({ shown: _, ...entry }) => entry)]).length / 4);
  }

  /** Notes the size of the context in the store, which then stays open. */
  checkpoint(usedTokens: number): void {
    this.#store ??= openStore(join(this.folder, "store.db"));
    writeCheckpoint(this.#store, rootBlob(usedTokens, 200_000));
  }

  context(): ContextEntry[] {
    return this.turns.flat().map(({ shown: _, ...entry }) => entry);
  }
}
