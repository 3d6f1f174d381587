import type { Todo } from "../core/events.ts";

export const TODO_STATUSES: Todo["status"][] = ["pending", "in_progress", "completed", "cancelled"];

/** A session's todos. Cursor sends either the whole list or only the entries that changed. */
export class TodoList {
  readonly #todos = new Map<string, Todo>();

  /** Returns the whole list. */
  update(todos: Todo[], merge: boolean): Todo[] {
    if (!merge) this.#todos.clear();
    for (const [index, { id: given, content, status }] of todos.entries()) {
      const id = given || String(index + 1);
      this.#todos.set(id, { id, content: content || (this.#todos.get(id)?.content ?? ""), status });
    }
    return [...this.#todos.values()];
  }
}
