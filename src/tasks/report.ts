import type { AgentEvent, TurnEnd } from "../agent/events.ts";
import { FinalText } from "../agent/result.ts";
import { oneLine } from "../core/printable.ts";
import { callHeading } from "../core/wording.ts";
import { EventLogWriter } from "./event-log.ts";
import { isInDoubt, REFUSED_UNDER_STRICT, Refusals } from "./outcome.ts";
import type { RunFiles, RunRecord } from "./run-files.ts";

const MAX_LISTED = 100;
const ACTIVITY_LENGTH = 200;

/** Tells the followers of a task's turn, through its event log and its record. */
export class TaskReport implements Disposable {
  readonly refusals = new Refusals();
  readonly #log: EventLogWriter;
  readonly #final = new FinalText();
  #record: RunRecord;
  #written: RunRecord | undefined;
  #writing: Promise<void> = Promise.resolve();

  constructor(
    private readonly files: RunFiles,
    first: Pick<RunRecord, "key" | "turns" | "model" | "waiting" | "activity">,
    private readonly workspace: () => string,
  ) {
    this.#record = { ...first, refused: [], notices: [], files: [] };
    this.#log = new EventLogWriter(files.prefix);
  }

  /** Rejects if the record cannot be written. Later failures leave the followers with an older one. */
  begin(): Promise<void> {
    return this.files.write((this.#written = this.#record));
  }

  update(changes: Partial<RunRecord>): void {
    if (Object.entries(changes).every(([name, value]) => this.#record[name as keyof RunRecord] === value)) return;
    this.#record = { ...this.#record, ...changes };
    this.#writing = this.#writing.then(async () => {
      if (this.#written !== this.#record) await this.files.write((this.#written = this.#record)).catch(() => {});
    });
  }

  add(event: AgentEvent): void {
    this.#log.add(event);
    this.#final.add(event);
    this.refusals.add(event);
    if (event.type === "notice") this.update({ notices: [...this.#record.notices, event.text].slice(-MAX_LISTED) });
    else if (event.type === "value") this.update({ value: event.value });
    else if (event.type === "start") this.update({ model: event.model.id });
    else if (event.type === "tool" && event.call.status === "rejected") this.update({ refused: this.#refused });
    const activity = this.#describe(event);
    if (activity) this.update({ waiting: false, activity: oneLine(activity.slice(0, ACTIVITY_LENGTH)) });
  }

  /** Followers take the task for over as soon as this is written. */
  async end(end: TurnEnd, turns: number, strict = false): Promise<void> {
    const refusedUnderStrict = strict && end.type === "done" && this.#refused.length > 0;
    if (refusedUnderStrict) this.add({ type: "notice", text: REFUSED_UNDER_STRICT });
    const answered = end.type === "done" && end.stopReason !== "cancelled";
    this.update({
      turns,
      refused: this.#refused,
      ...(answered && { answer: this.#final.text, inDoubt: isInDoubt(end, refusedUnderStrict) }),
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

  #describe(event: AgentEvent): string | undefined {
    if (event.type === "tool")
      return event.call.status === "running" ? callHeading(event.call, this.workspace()) : "Thinking";
    if (event.type === "permission") return `Asking to allow ${event.request.title}`;
    if (event.type === "text") return "Answering";
    return event.type === "start" || event.type === "thinking" ? "Thinking" : undefined;
  }
}
