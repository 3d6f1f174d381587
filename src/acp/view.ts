/** Turns a conversation's events, and its saved turns, into the protocol's updates. */
import { resolve } from "node:path";
import type * as acp from "@agentclientprotocol/sdk";
import type { AgentEvent } from "../agent/events.ts";
import { restoreCall, type SavedTurn } from "../agent/saved-session.ts";
import { isNote, type Part } from "../core/content.ts";
import type { Plan, Todo, ToolCall, ToolKind } from "../core/events.ts";
import { oneLine, printable } from "../core/printable.ts";
import { callHeading, callLabel, callOutcome, codeBlock, listDiffs, planText } from "../core/wording.ts";
import { attachedPath } from "../cursor/prompts.ts";

export const KINDS: Record<ToolKind, acp.ToolKind> = {
  shell: "execute",
  read: "read",
  edit: "edit",
  write: "edit",
  delete: "delete",
  grep: "search",
  glob: "search",
  ls: "search",
  fetch: "fetch",
  search: "fetch",
  todo: "think",
  plan: "think",
  task: "think",
  mcp: "other",
  watch: "other",
  question: "other",
  other: "other",
};
const STATUSES = { running: "in_progress", completed: "completed", failed: "failed", rejected: "failed" } as const;
/** An editor draws all of a call's output, so it gets only the end of a long one. */
const OUTPUT_LENGTH = 64 * 1024;
const ENDINGS = {
  cancelled: "This turn was cancelled.",
  unfinished: "cursorx ended in the middle of this turn.",
  failed: "This turn failed.",
};

export class ThreadView {
  /** The card of the plan that was shown last, which a request for its approval refers to. */
  lastPlan: acp.ToolCall | undefined;
  /** The ids of the cards that the editor has. */
  readonly #cards = new Set<string>();
  /** For each command's terminal, by the id of its card, whether it has had its output. */
  readonly #terminals = new Map<string, boolean>();

  constructor(
    readonly client: acp.AgentContext,
    readonly sessionId: string,
    readonly capabilities: acp.ClientCapabilities,
    private readonly workspace: () => string,
  ) {}

  /** Resolves once the editor has room for more. It never rejects, since an editor that has gone closes the thread. */
  send(update: acp.SessionUpdate): Promise<void> {
    return this.client.notify("session/update", { sessionId: this.sessionId, update }).catch(() => {});
  }

  /** Cursor's requests are not shown here, but by the hooks that answer them. */
  async show(event: AgentEvent): Promise<void> {
    if (event.type === "text") await this.say(event.text);
    else if (event.type === "thinking")
      await this.send({ sessionUpdate: "agent_thought_chunk", content: text(event.text) });
    else if (event.type === "tool") await this.#showCall(event.call);
    else if (event.type === "todos") await this.#showTodos(event.todos);
    else if (event.type === "plan") await this.#showPlan(event.plan);
    else if (event.type === "notice") await this.notice(event.text);
  }

  say(words: string): Promise<void> {
    return this.send({ sessionUpdate: "agent_message_chunk", content: text(words) });
  }

  /** Shows words of cursorx's own, apart from the answer. An editor that has no notices gets a card. */
  notice(words: string): Promise<void> {
    if (!this.capabilities.session?.notices) return this.#showRemark(words);
    return this.send({ sessionUpdate: "notice", severity: "info", title: words });
  }

  /** Adds a card, or replaces the one of that id. */
  showCard(card: acp.ToolCall): Promise<void> {
    const isNew = !this.#cards.has(card.toolCallId);
    this.#cards.add(card.toolCallId);
    return this.send(isNew ? { sessionUpdate: "tool_call", ...card } : { sessionUpdate: "tool_call_update", ...card });
  }

  describeCall(call: ToolCall): acp.ToolCall {
    const { path } = call.arguments;
    const diffs = listDiffs(call).map(({ path, oldText = null, newText }) => ({
      path: resolve(this.workspace(), path),
      oldText,
      newText,
    }));
    const named = typeof path === "string" && call.kind !== "mcp" ? [resolve(this.workspace(), path)] : [];
    const { output = "", exitCode } = call;
    const outcome = call.status === "completed" ? "" : callOutcome(call);
    return {
      toolCallId: call.id,
      title: formatCallTitle(call, this.workspace()),
      kind: KINDS[call.kind],
      status: STATUSES[call.status],
      locations: [...new Set([...named, ...diffs.map((diff) => diff.path)])].map((path) => ({ path })),
      content: [
        ...diffs.map((diff) => ({ type: "diff" as const, ...diff })),
        ...[keepEnd(output), outcome].filter(Boolean).map(verbatim),
      ],
      rawInput: call.arguments,
      ...(exitCode !== undefined && { rawOutput: { exitCode } }),
    };
  }

  async replayPrompt({ prompt }: SavedTurn): Promise<void> {
    const messageId = crypto.randomUUID();
    for (const part of prompt) {
      if (!isNote(part))
        await this.send({ sessionUpdate: "user_message_chunk", messageId, content: describePart(part) });
    }
  }

  /** A bad ending gets a card, since the protocol's notices are only for what happens now. */
  async replayReply({ reply, outcome, error }: SavedTurn): Promise<void> {
    for (const step of reply) await (step.type === "text" ? this.say(step.text) : this.#showCall(restoreCall(step)));
    if (outcome !== "completed")
      await this.#showRemark(`${ENDINGS[outcome]}${error ? ` Its error was ${error}.` : ""}`);
  }

  /** The words are also the card's content, since an editor may clip a title. */
  #showRemark(words: string): Promise<void> {
    const card = { toolCallId: newCardId(), title: oneLine(words), content: [verbatim(words)] };
    return this.send({ sessionUpdate: "tool_call", ...card, kind: "other", status: "completed" });
  }

  async #showCall(call: ToolCall): Promise<void> {
    // Todos and plans have an update or a card of their own.
    if (call.kind === "todo" || call.kind === "plan") return;
    if (call.kind === "shell" && this.capabilities._meta?.terminal_output === true) await this.#showInTerminal(call);
    else await this.showCard(this.describeCall(call));
  }

  /** Zed shows a command's output only in a terminal. That must come with the card, and keeps the card's first title. */
  async #showInTerminal(call: ToolCall): Promise<void> {
    const { id, status, output = "", exitCode } = call;
    const card = this.describeCall(call);
    if (!this.#cards.has(id)) {
      if (status === "running" && call.arguments.command === undefined) return;
      this.#terminals.set(id, false);
      await this.showCard({ ...card, _meta: { terminal_info: { terminal_id: id, cwd: this.workspace() } } });
      if (status === "running") return;
    }
    const isFilled = this.#terminals.get(id);
    if (isFilled === undefined || status === "running" || (!output && exitCode === undefined))
      return this.showCard(card);
    // A terminal adds to what it has, and Cursor may report an ending twice.
    const data = isFilled ? "" : printable(keepEnd(output));
    if (data) this.#terminals.set(id, true);
    const _meta = {
      terminal_output: { terminal_id: id, data },
      terminal_exit: { terminal_id: id, exit_code: exitCode },
    };
    await this.showCard({ ...card, content: [{ type: "terminal", terminalId: id }], _meta });
  }

  /** The protocol has no status for a todo that was cancelled, so that is left out. */
  #showTodos(todos: Todo[]): Promise<void> {
    const entries = todos.flatMap(({ content, status }): acp.PlanEntry | [] =>
      status === "cancelled" ? [] : { content, status, priority: "medium" },
    );
    return this.send({ sessionUpdate: "plan", entries });
  }

  async #showPlan(plan: Plan): Promise<void> {
    const content: acp.ToolCallContent[] = [{ type: "content", content: text(planText({ ...plan, name: "" })) }];
    this.lastPlan = { toolCallId: newCardId(), title: oneLine(`Plan: ${plan.name}`), kind: "switch_mode", content };
    await this.showCard({ ...this.lastPlan, status: "completed" });
    if (plan.todos.length > 0) await this.#showTodos(plan.todos);
  }
}

export function newCardId(): string {
  return `card_${crypto.randomUUID().slice(-12)}`;
}

export function verbatim(words: string): acp.ToolCallContent {
  return { type: "content", content: text(codeBlock(words)) };
}

/** Editors show a command's title as the command itself, and any other title as Markdown. */
function formatCallTitle(call: ToolCall, workspace: string): string {
  const { tool, subject } = callLabel(call, workspace);
  if (callHeading(call, workspace) !== `${tool} ${subject}`) return oneLine(call.title);
  return call.kind === "shell" ? oneLine(subject) : `${tool} ${codeSpan(oneLine(subject))}`;
}

function codeSpan(words: string): string {
  const longest = words.matchAll(/`+/g).reduce((length, [run]) => Math.max(length, run.length), 0);
  const ticks = "`".repeat(longest + 1);
  return longest > 0 ? `${ticks} ${words} ${ticks}` : ticks + words + ticks;
}

function keepEnd(output: string): string {
  return output.length > OUTPUT_LENGTH ? `…${output.slice(-OUTPUT_LENGTH).toWellFormed()}` : output;
}

function text(words: string): acp.ContentBlock {
  return { type: "text", text: words };
}

/** An attached file is only named, as it was when the user sent it. */
function describePart(part: Part): acp.ContentBlock {
  const path = attachedPath(part);
  return path === undefined ? part : text(`\n[Attached: ${path}]`);
}
