import type { AgentEnd, AgentEvent } from "../agent/events.ts";
import { FinalText } from "../agent/result.ts";
import { oneLine } from "../core/printable.ts";
import { callHeading, planText } from "../core/wording.ts";
import { isAnswered } from "../engine/prompt.ts";
import { EventLogWriter } from "./event-log.ts";
import { isInDoubt, Refusals, REFUSED_UNDER_STRICT } from "./outcome.ts";
import type { TaskFiles, TaskRecord } from "./task-files.ts";

export const WAITING_FOR_CURSOR = "Waiting for Cursor";

const MAX_LISTED = 100;
const ACTIVITY_LENGTH = 200;

/** Tells the followers of a task's turn, through its event log and its record. */
export class TaskReport implements Disposable {
  readonly refusals = new Refusals();
  readonly #log: EventLogWriter;
  readonly #final = new FinalText();
  #record: TaskRecord;
  #written: TaskRecord | undefined;
  #writing: Promise<void> = Promise.resolve();

  constructor(
    private readonly files: TaskFiles,
    private readonly workspace: string,
    first: Pick<TaskRecord, "key" | "turns" | "prompt" | "model" | "waiting" | "activity">,
  ) {
    this.#record = { ...first, refused: [], notices: [], files: [] };
    this.#log = new EventLogWriter(files.prefix);
  }

  /** Writes the first record, and rejects if it cannot. A later failure leaves the followers with an older one. */
  begin(): Promise<void> {
    if (this.#record.waiting) this.#log.add({ type: "notice", text: `${this.#record.activity}.` });
    return this.#write();
  }

  /** Changes the record. Changes that come while it is being written are written together afterwards. */
  update(changes: Partial<TaskRecord>): void {
    if (Object.entries(changes).every(([name, value]) => this.#record[name as keyof TaskRecord] === value)) return;
    this.#record = { ...this.#record, ...changes };
    this.#writing = this.#writing.then(async () => {
      if (this.#written !== this.#record) await this.#write().catch(() => {});
    });
  }

  add(event: AgentEvent): void {
    this.#log.add(event);
    this.#final.add(event);
    this.refusals.add(event);
    if (event.type === "notice") this.#keepNotice(event.text);
    else if (event.type === "plan") this.#keepNotice(planText(event.plan));
    else if (event.type === "value") this.update({ value: event.value });
    else if (event.type === "start") this.update({ model: event.model.id });
    else if (event.type === "tool" && event.call.status === "rejected") this.update({ refused: this.#refused });
    const activity = this.#describe(event);
    if (activity) this.update({ waiting: false, activity: oneLine(activity.slice(0, ACTIVITY_LENGTH)) });
  }

  /** Notes that the task's turn enters the session at this index. */
  async noteTurn(turnIndex: number): Promise<void> {
    this.update({ turnIndex, turns: turnIndex + 1, waiting: false, activity: WAITING_FOR_CURSOR });
    await this.#writing;
  }

  /** Writes the task's ending. Followers consider the task over from then on. */
  async end(end: AgentEnd, turns: number, strict = false): Promise<void> {
    const refusedUnderStrict = strict && end.type === "done" && this.#refused.length > 0;
    if (refusedUnderStrict) this.add({ type: "notice", text: REFUSED_UNDER_STRICT });
    this.update({
      turns,
      refused: this.#refused,
      ...(isAnswered(end) && { answer: this.#final.text, inDoubt: isInDoubt(end, refusedUnderStrict) }),
      end: end.type === "error" ? { type: "error", error: end.error.toJSON() } : end,
    });
    await this.#writing;
  }

  [Symbol.dispose](): void {
    this.#log[Symbol.dispose]();
  }

  get #refused(): string[] {
    return this.refusals.headings.slice(0, MAX_LISTED);
  }

  #write(): Promise<void> {
    this.#written = this.#record;
    return this.files.write(this.#record);
  }

  #keepNotice(text: string): void {
    this.update({ notices: [...this.#record.notices, text].slice(-MAX_LISTED) });
  }

  #describe(event: AgentEvent): string | undefined {
    if (event.type === "tool")
      return event.call.status === "running" ? callHeading(event.call, this.workspace) : "Thinking";
    if (event.type === "permission") return `Asking to allow ${event.request.title}`;
    if (event.type === "notice") return event.text;
    if (event.type === "text") return "Answering";
    return event.type === "start" || event.type === "thinking" ? "Thinking" : undefined;
  }
}
