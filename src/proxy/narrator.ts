import type { Ask, Todo, ToolCall, TurnEvent } from "../core/events.ts";

/** What happens in a turn besides the answer. The dialect has no place for it but the reasoning. */
export type Activity = Ask | Extract<TurnEvent, { type: "tool" | "todos" | "subagent" | "notice" }>;

const TODO_MARKS: Record<Todo["status"], string> = { pending: " ", in_progress: "~", completed: "x", cancelled: "-" };

/** Puts one turn's activity into words, and turns down whatever needs a person, since HTTP cannot ask one. */
export class Narrator {
  readonly #announced = new Set<string>();

  /** Returns nothing when there is nothing new to say. */
  tell(event: Activity): string | undefined {
    switch (event.type) {
      case "notice":
        return `cursorx: ${event.text}`;
      case "tool":
        return this.#tool(event.call);
      case "todos":
        return event.todos.map(({ status, content }) => `- [${TODO_MARKS[status]}] ${content}`).join("\n");
      case "subagent":
        return `Cursor's subagent ${event.subagent.name} (${event.subagent.status}): ${event.subagent.task}`;
      case "permission":
        event.answer(false);
        return `cursorx: Refused, as nobody can be asked (see the setting \`approve\`): ${event.request.title}`;
      case "plan":
        event.answer?.({ accepted: false, reason: "Nobody can review a plan here. Give it in your reply instead." });
        return `Cursor's plan: ${event.plan.name}\n\n${event.plan.text}`;
      case "question":
        event.answer(undefined);
        return event.questions.map(({ prompt }) => `cursorx: Skipped Cursor's question: ${prompt}`).join("\n");
    }
  }

  /** A call is told once its arguments are known, and again only if it goes wrong. */
  #tool({ id, kind, title, status, exitCode, arguments: input }: ToolCall): string | undefined {
    if (kind === "todo") return undefined;
    if (status === "rejected") return `Cursor: ${title} (not run)`;
    if (status === "failed") return `Cursor: ${title} (${exitCode ? `exit code ${exitCode}` : "failed"})`;
    if (this.#announced.has(id) || (status === "running" && Object.keys(input).length === 0)) return undefined;
    this.#announced.add(id);
    return `Cursor: ${title}`;
  }
}
