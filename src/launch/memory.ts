/** What cursorx remembers for a program, in place of the program's own settings. Losing it loses only these choices. */
import * as v from "valibot";
import { readText, writePrivate } from "../core/files.ts";
import { type Effort, EFFORTS } from "../core/model.ts";
import { parseObject } from "../wire/json.ts";

const CHATS_KEPT = 500;

const EffortName = v.picklist(EFFORTS);
const ChatEntry = v.object({ id: v.string(), cwd: v.string(), model: v.string(), effort: v.optional(EffortName) });
const Stored = v.object({
  /** The user's choice, and the `model` setting of that time. A later change of the setting outranks the choice. */
  chosen: v.optional(v.object({ model: v.string(), setting: v.string() })),
  efforts: v.optional(v.record(v.string(), EffortName), {}),
  /** Latest first. */
  chats: v.optional(v.array(ChatEntry), []),
});

export type Chat = v.InferOutput<typeof ChatEntry>;
type Memories = v.InferOutput<typeof Stored>;

/** What the user has saved as their default, by `LaunchModel.id`. An effort of `undefined` is forgotten. */
export interface ModelChoices {
  model?: string;
  efforts?: Record<string, Effort | undefined>;
}

export class ProgramMemory {
  /** Called when the user has chosen a model. */
  onChoice?: () => void;
  #writing: Promise<void> = Promise.resolve();

  constructor(
    readonly path: string,
    /** The `model` setting. */
    readonly setting: string,
  ) {}

  async read(): Promise<Memories & { model?: string }> {
    const stored = v.safeParse(Stored, parseObject((await readText(this.path).catch(() => "")) ?? ""));
    const memories = stored.success ? stored.output : { efforts: {}, chats: [] };
    return { ...memories, model: memories.chosen?.setting === this.setting ? memories.chosen.model : undefined };
  }

  rememberChoices({ model, efforts }: ModelChoices): Promise<void> {
    if (model) this.onChoice?.();
    return this.#update((old) => ({
      ...old,
      chosen: model === undefined ? old.chosen : { model, setting: this.setting },
      efforts: { ...old.efforts, ...efforts } as Memories["efforts"],
    }));
  }

  rememberChat(chat: Chat): Promise<void> {
    return this.#update((old) => ({
      ...old,
      chats: [chat, ...old.chats.filter(({ id }) => id !== chat.id)].slice(0, CHATS_KEPT),
    }));
  }

  /** Reads the file anew for each change, since other runs write it too. A failure must not disturb the program. */
  #update(change: (old: Memories) => Memories): Promise<void> {
    const write = async (): Promise<void> => {
      const { model: _, ...old } = await this.read();
      await writePrivate(this.path, JSON.stringify(change(old)));
    };
    this.#writing = this.#writing.then(write).catch(() => {});
    return this.#writing;
  }
}
