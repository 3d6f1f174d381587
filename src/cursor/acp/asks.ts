/** Answers the requests that block Cursor: permissions, plans and questions. */
import type { Answer, Ask, FileDiff, PlanVerdict, ToolKind } from "../../core/events.ts";
import type { JsonObject } from "../../wire/json.ts";
import type { Rules } from "../policy.ts";
import { callTitle } from "../reports.ts";
import type { TurnFeed } from "../turn-feed.ts";
import { CANCELLED, PermissionParams, PlanRequest, QuestionRequest, read } from "./messages.ts";
import { type AcpToolCalls, type Asked, classifyCall, readContentText, readDiffs } from "./tool-calls.ts";

const UNATTENDED: PlanVerdict = { accepted: false, reason: "Nobody is here to approve a plan. Do not carry it out." };
const NO_PLANS: PlanVerdict = { accepted: false, reason: "The user cannot see this tool's plans, only a reply." };

export class Asks {
  /** One for each request that awaits the user. */
  readonly #withdrawals = new Set<() => void>();

  constructor(
    private readonly feed: TurnFeed,
    private readonly rules: Rules,
    private readonly calls: AcpToolCalls,
  ) {}

  /** Answers `cancelled` to every request that still waits for the user. */
  withdraw(): void {
    for (const withdraw of this.#withdrawals) withdraw();
  }

  permission(params: JsonObject): JsonObject | Promise<JsonObject> {
    const { toolCall, options } = read(PermissionParams, params, "permission");
    const asked: Asked = { toolCall };
    this.#note(asked);
    const call = this.calls.find(asked);
    const kind = call?.kind ?? this.#unannouncedKind(toolCall);
    const refuse = (): void => this.#note(Object.assign(asked, { refused: true as const }));
    const reply = (allowed: boolean): JsonObject => {
      const optionId = onceOption(options, allowed ? "allow" : "reject");
      if (!allowed || !optionId) refuse();
      return optionId ? { outcome: { outcome: "selected", optionId } } : CANCELLED;
    };

    const verdict = this.rules.verdictOn(kind, call);
    if (verdict === "reject") return reply(false);
    if (verdict === "allow") return reply(!call || this.feed.mayRun(call));

    const [diff] = readDiffs(toolCall);
    const title = toolCall.title || !call ? callTitle(toolCall.title) : call.title;
    const request = { kind, title, detail: readContentText(toolCall) ?? (diff && changedLines(diff)), call };
    // Without an answer it never ran, so it must not pass for a call that was cut off halfway.
    return this.#ask<boolean>((answer) => ({ type: "permission", request, answer }), reply, refuse);
  }

  plan(params: JsonObject): JsonObject | Promise<JsonObject> {
    const { toolCallId, plan: text, ...rest } = read(PlanRequest, params, "plan");
    const plan = { ...rest, text };
    const reply = (verdict: PlanVerdict): JsonObject => ({
      outcome: verdict.accepted ? { outcome: "accepted" } : { outcome: "rejected", reason: verdict.reason },
    });
    if (this.rules.sealed) {
      const rawInput = { _toolName: "createPlan", name: plan.name, plan: text };
      this.#showRejected({ toolCallId, title: `Plan: ${plan.name}`, rawInput });
      return reply(NO_PLANS);
    }
    if (this.rules.approve === "ask") return this.#ask((answer) => ({ type: "plan", plan, answer }), reply);
    this.feed.push({ type: "plan", plan });
    return reply(this.rules.approve === "all" ? { accepted: true } : UNATTENDED);
  }

  questions(params: JsonObject): JsonObject | Promise<JsonObject> {
    const { toolCallId, title, questions } = read(QuestionRequest, params, "question");
    const reply = (given: Answer[] | undefined): JsonObject => {
      const answers = given?.map(({ questionId, optionIds }) => ({ questionId, selectedOptionIds: optionIds }));
      return { outcome: answers ? { outcome: "answered", answers } : { outcome: "skipped" } };
    };
    if (this.rules.sealed) {
      const prompts = questions.map(({ prompt }) => prompt).join(" ");
      this.#showRejected({ toolCallId, title: `Ask: ${prompts}`, rawInput: { _toolName: "askQuestion", questions } });
    }
    if (this.rules.approve !== "ask" || questions.length === 0) return reply(undefined);
    return this.#ask((answer) => ({ type: "question", title: title || undefined, questions, answer }), reply);
  }

  /** Grep is not known to ask, so a search that does is on the web. That is enough to refuse it, but not to allow it. */
  #unannouncedKind(asked: JsonObject): ToolKind {
    return asked.kind === "search" && !this.rules.webSearch ? "search" : classifyCall(asked);
  }

  #note(asked: Asked): void {
    const call = this.calls.noteRequest(asked);
    if (call) this.feed.tool(call);
  }

  #showRejected(fields: JsonObject): void {
    const call = this.calls.merge({ ...fields, status: "completed", rawOutput: { rejected: true } }, undefined);
    if (call) this.feed.tool(call);
  }

  /** Shows an event to the user, and resolves to the reply for the first answer, unless it is withdrawn before. */
  #ask<T>(
    toEvent: (answer: (value: T) => void) => Ask,
    reply: (value: T) => JsonObject,
    unanswered?: () => void,
  ): Promise<JsonObject> {
    const { promise, resolve } = Promise.withResolvers<JsonObject>();
    const withdraw = (): void => {
      this.#withdrawals.delete(withdraw);
      unanswered?.();
      resolve(CANCELLED);
    };
    const answer = (value: T): void => {
      if (this.#withdrawals.delete(withdraw)) resolve(reply(value));
    };
    this.#withdrawals.add(withdraw);
    this.feed.push(toEvent(answer));
    return this.feed.untimed(promise);
  }
}

/** The lines from the first change to the last, before and after. */
function changedLines({ oldText = "", newText }: FileDiff): string {
  const splitLines = (text: string): string[] => (text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : []);
  const before = splitLines(oldText);
  const after = splitLines(newText);
  while (before.length > 0 && before.at(-1) === after.at(-1)) {
    before.pop();
    after.pop();
  }
  let start = 0;
  while (start < before.length && before[start] === after[start]) start++;
  return [...before.slice(start).map((line) => `-${line}`), ...after.slice(start).map((line) => `+${line}`)].join("\n");
}

/** Never an `always` option, which would write a lasting rule. Several `once` options are a question's answers. */
function onceOption(options: PermissionParams["options"], verb: "allow" | "reject"): string | undefined {
  const once = options.filter(({ kind }) => kind === `${verb}_once`);
  const usual = once.find(({ optionId }) => optionId === `${verb}-once`);
  return usual?.optionId ?? (once.length === 1 ? once[0]!.optionId : undefined);
}
