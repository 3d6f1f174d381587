import type * as acp from "@agentclientprotocol/sdk";
import { AlwaysAllowed, type Hooks, type PermissionChoice, requestedCommand } from "../agent/hooks.ts";
import type { Answer, PermissionRequest, PlanVerdict, Question } from "../core/events.ts";
import { oneLine, spelledOut } from "../core/printable.ts";
import { abortable } from "../cursor/waiting.ts";
import type { UndoneFile } from "../workspace/report.ts";
import { KINDS, newCardId, type ThreadView, verbatim } from "./view.ts";

/** What each choice that is on offer is called. */
type Labels = Partial<Record<PermissionChoice, string>>;

const OPTION_KINDS = { once: "allow_once", always: "allow_always", reject: "reject_once" } as const;
/** An editor may clip a title, join its lines or read it as Markdown. Only a title like this is safe from all that. */
const PLAIN_TITLE = /^[\p{L}\p{N} ./:=-]{0,60}$/u;

/** Puts requests to the editor's user. Each thread has its own, so an answer of "always" ends with the thread. */
export class Asker {
  readonly #alwaysAllowed = new AlwaysAllowed();

  readonly hooks: Hooks = {
    onPermission: (request, { signal }) => this.#alwaysAllowed.decide(request, () => this.#permission(request, signal)),
    onPlan: (_plan, { signal }) => this.#plan(signal),
    onQuestion: (questions, { signal }) => this.#questions(questions, signal),
  };

  constructor(private readonly view: ThreadView) {}

  /** Asks whether Cursor may run the hooks that a project brings. */
  trusts(files: string[], signal: AbortSignal): Promise<PermissionChoice> {
    const card = {
      toolCallId: newCardId(),
      title: "Trust this project? Cursor would run its hooks without asking.",
      content: [verbatim(spelledOut(files.join("\n")))],
      locations: files.map((path) => ({ path })),
    };
    return this.#askOnCard(card, { once: "Trust for now", always: "Always trust", reject: "Do not trust" }, signal);
  }

  /** Asks whether an undo is to take these files too, which a command may have changed, or the user. */
  async undoesCommands(files: UndoneFile[], signal: AbortSignal): Promise<boolean> {
    const card = {
      toolCallId: newCardId(),
      title: "Undo these changes too? They may be a command's, or your own.",
      content: [verbatim(files.map(({ path, reason }) => oneLine(`${path}: ${reason}`)).join("\n"))],
    };
    return (await this.#askOnCard(card, { once: "Undo all", reject: "Only Cursor's edits" }, signal)) === "once";
  }

  async #permission(request: PermissionRequest, signal: AbortSignal): Promise<PermissionChoice> {
    const { kind, title, detail, call } = request;
    const whole = spelledOut(requestedCommand(request) ?? title);
    const card: acp.ToolCall = {
      ...(call ? this.view.describeCall(call) : { toolCallId: newCardId(), kind: KINDS[kind] }),
      title: whole,
      content: [PLAIN_TITLE.test(whole) ? "" : whole, spelledOut(detail ?? "")].filter(Boolean).map(verbatim),
    };
    const subject = call?.mcp ? "this tool" : kind === "shell" ? "this command" : "this";
    const labels = { once: "Allow once", always: `Always allow ${subject} in this session`, reject: "Reject" };
    // The card of a call that Cursor has announced follows that call's own state.
    const choice = await (call ? this.#ask(card, labels, signal) : this.#askOnCard(card, labels, signal));
    if (call && choice !== "reject") await this.view.showCard(this.view.describeCall(call));
    return choice;
  }

  async #plan(signal: AbortSignal): Promise<PlanVerdict> {
    const choice = await this.#askOnCard(this.view.lastPlan!, { once: "Accept the plan", reject: "Reject" }, signal);
    return choice === "once" ? { accepted: true } : { accepted: false };
  }

  async #questions(questions: Question[], signal: AbortSignal): Promise<Answer[] | undefined> {
    if (!this.view.capabilities.elicitation?.form) {
      const prompts = questions.map(
        ({ prompt, options }) => `${prompt} (${options.map(({ label }) => label).join(", ")})`,
      );
      await this.view.notice(
        `This editor cannot show Cursor's questions, so answer in a message: ${prompts.join(" ")}`,
      );
      return undefined;
    }
    const request: acp.CreateElicitationRequest = {
      sessionId: this.view.sessionId,
      mode: "form",
      message: questions.map(({ prompt }) => prompt).join("\n"),
      requestedSchema: {
        type: "object",
        properties: Object.fromEntries(questions.map((question) => [question.id, describeQuestion(question)])),
        required: questions.map(({ id }) => id),
      },
    };
    const asking = this.view.client.request("elicitation/create", request, { cancellationSignal: signal });
    const reply = await abortable(asking, signal).catch(() => undefined);
    if (reply?.action !== "accept") return undefined;
    const given = new Map<string, unknown>(Object.entries(reply.content ?? {}));
    const answers = questions.map(({ id, options }) => {
      const chosen = [given.get(id)].flat();
      return { questionId: id, optionIds: options.flatMap((option) => (chosen.includes(option.id) ? option.id : [])) };
    });
    return answers.some(({ optionIds }) => optionIds.length > 0) ? answers : undefined;
  }

  /** Asks about something that is no call of Cursor's, on a card that then shows the answer. */
  async #askOnCard(card: acp.ToolCall, labels: Labels, signal: AbortSignal): Promise<PermissionChoice> {
    await this.view.showCard({ ...card, status: "pending" });
    const choice = await this.#ask(card, labels, signal);
    await this.view.showCard({ ...card, status: choice === "reject" ? "failed" : "completed" });
    return choice;
  }

  /** A cancel, an error and an answer that was not on offer all mean no. */
  async #ask(card: acp.ToolCall, labels: Labels, signal: AbortSignal): Promise<PermissionChoice> {
    const offered = (["once", "always", "reject"] as const).filter((choice) => labels[choice]);
    const options = offered.map((choice) => ({ optionId: choice, name: labels[choice]!, kind: OPTION_KINDS[choice] }));
    const params: acp.RequestPermissionRequest = {
      sessionId: this.view.sessionId,
      toolCall: { ...card, status: "pending" },
      options,
    };
    const asking = this.view.client.request("session/request_permission", params, { cancellationSignal: signal });
    const reply: acp.RequestPermissionResponse | undefined = await abortable(asking, signal).catch(() => undefined);
    const outcome = reply?.outcome;
    return offered.find((choice) => outcome?.outcome === "selected" && outcome.optionId === choice) ?? "reject";
  }
}

function describeQuestion({ prompt, options, allowMultiple }: Question): acp.ElicitationPropertySchema {
  const values = options.map(({ id, label }) => ({ const: id, title: label }));
  return allowMultiple
    ? { type: "array", title: prompt, items: { anyOf: values } }
    : { type: "string", title: prompt, oneOf: values };
}
