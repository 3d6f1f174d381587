import type { AgentEvent } from "../../agent/events.ts";
import type { ToolCall } from "../../core/events.ts";
import { planText } from "../../core/wording.ts";
import { type Style, wrapped } from "../../terminal/style.ts";
import { errorLines, noticeLines, subagentLines, todoLines, toolDetails, toolLine, usageLines } from "./activity.ts";
import { Markdown } from "./markdown.ts";
import { Prose, thinking } from "./prose.ts";
import type { Screen } from "./screen.ts";

/** Rows that streaming text leaves free, for the running tools and the spinner. */
const RESERVED_ROWS = 8;
const WATCH_HINT = "  Esc ends the watch, and you can go on.";

type Scrollback = Pick<Screen, "rows" | "print" | "gap">;

/** Draws one turn: what is final goes to the scrollback, and the rest is `open`. */
export class TurnView {
  /** What the turn is waiting for. */
  label = "Waiting for Cursor";
  readonly #running = new Map<string, ToolCall>();
  /** The text or the thinking that is arriving, and its lines that may still change. */
  #streaming: { kind: "text" | "thinking"; prose: Prose; open: string[] } | undefined;

  constructor(
    private readonly screen: Scrollback,
    private readonly style: Style,
    private readonly cwd: string,
  ) {}

  get open(): string[] {
    const running = [...this.#running.values()];
    const hint = running.some(({ kind }) => kind === "watch") ? [this.style.paint("dim", WATCH_HINT)] : [];
    const tools = running.map((call) => toolLine(call, this.cwd, this.style));
    return [...(this.#streaming?.open ?? []), ...tools, ...hint];
  }

  /** Renders the text that has arrived. It is called once a frame, however fast the text comes. */
  advance(): void {
    if (!this.#streaming) return;
    const room = Math.max(2, this.screen.rows - RESERVED_ROWS);
    const { settled, open } = this.#streaming.prose.take(room);
    this.#streaming.open = open;
    this.screen.print(settled);
  }

  show(event: AgentEvent): void {
    const style = this.style;
    switch (event.type) {
      case "text":
        return this.#stream("text", event.text, "Writing");
      case "thinking":
        return this.#stream("thinking", event.text, "Thinking");
      case "tool":
        return this.#tool(event.call);
      case "todos":
        return this.#print([style.paint("bold", "Todos"), ...todoLines(event.todos, style)]);
      case "subagent":
        return this.#print(subagentLines(event.subagent, style));
      case "plan":
        this.#stream("text", `\n\n${planText(event.plan)}`, "Working");
        return this.#endProse();
      case "permission":
      case "question":
        return this.#endProse();
      case "notice":
        return this.#print(noticeLines(event.text, style));
      case "usage":
        return this.#print(usageLines(event.usage, style));
      case "done":
        return this.#end(event.stopReason === "cancelled" ? wrapped("Cancelled.", style.columns) : []);
      case "error":
        return this.#end(errorLines(event.error, style));
      case "start":
        this.label = "Working";
    }
  }

  #stream(kind: "text" | "thinking", text: string, label: string): void {
    this.label = label;
    if (this.#streaming?.kind !== kind) {
      this.#endProse();
      this.screen.gap();
      const prose = new Prose(kind === "text" ? new Markdown(this.style) : thinking(this.style));
      this.#streaming = { kind, prose, open: [] };
    }
    this.#streaming.prose.push(text);
  }

  #tool(call: ToolCall): void {
    this.label = "Working";
    if (call.status === "running") {
      // A call that only changes while text streams must not cut that text in two.
      if (!this.#running.has(call.id)) this.#endProse();
      this.#running.set(call.id, call);
      return;
    }
    this.#running.delete(call.id);
    if (call.kind === "todo") return;
    this.#print([toolLine(call, this.cwd, this.style), ...toolDetails(call, this.style)]);
  }

  #end(lines: string[]): void {
    for (const call of this.#running.values()) this.#tool({ ...call, status: "failed", interrupted: true });
    this.#print(lines);
    this.screen.gap();
  }

  #print(lines: string[]): void {
    this.#endProse();
    this.screen.print(lines);
  }

  #endProse(): void {
    if (!this.#streaming) return;
    const lines = this.#streaming.prose.end();
    this.#streaming = undefined;
    this.screen.print(lines);
    this.screen.gap();
  }
}
