/** Answers the requests that block Cursor: permissions, plans and questions. */
import { unifiedDiff } from "../../core/diff.ts";
import type { Answer, Ask, PlanVerdict } from "../../core/events.ts";
import type { JsonObject } from "../../wire/json.ts";
import type { Rules } from "../policy.ts";
import type { TurnFeed } from "../turn-feed.ts";
import { PermissionRequest, PlanRequest, QuestionRequest, read } from "./messages.ts";
import { diffOf, kindOf, textOf, titleOf, type ToolCalls } from "./tool-calls.ts";

export const CANCELLED = { outcome: { outcome: "cancelled" } };

const UNATTENDED: PlanVerdict = { accepted: false, reason: "Nobody is here to approve a plan. Do not carry it out." };

export class Asks {
  readonly #feed: TurnFeed;
  readonly #rules: Rules;
  readonly #calls: ToolCalls;
  readonly #open = new Set<() => void>();

  constructor(feed: TurnFeed, rules: Rules, calls: ToolCalls) {
    this.#feed = feed;
    this.#rules = rules;
    this.#calls = calls;
  }

  /** Answers `cancelled` to every request that still waits for the user. */
  withdraw(): void {
    for (const withdraw of this.#open) withdraw();
  }

  permission(params: JsonObject): JsonObject | Promise<JsonObject> {
    const { toolCall, options } = read(PermissionRequest, params, "permission");
    const call = this.#calls.find(toolCall.toolCallId);
    // Grep never asks, so a search that does is on the web.
    const kind = call?.kind ?? (toolCall.kind === "search" ? "search" : kindOf(toolCall));
    const reply = (allowed: boolean): JsonObject => {
      const optionId = onceOption(options, allowed ? "allow" : "reject");
      if (!allowed || !optionId) this.#calls.markRefused(toolCall.toolCallId);
      return optionId ? { outcome: { outcome: "selected", optionId } } : CANCELLED;
    };

    const verdict = this.#rules.verdictOn(kind, call);
    if (verdict !== "ask") return reply(verdict === "allow");
    const diff = diffOf(toolCall);
    const title = toolCall.title || !call ? titleOf(toolCall) : call.title;
    const request = { kind, title, detail: textOf(toolCall) ?? (diff && unifiedDiff(diff).join("\n")), call };
    return this.#ask<boolean>((answer) => ({ type: "permission", request, answer }), reply);
  }

  plan(params: JsonObject): JsonObject | Promise<JsonObject> {
    const { plan: text, ...rest } = read(PlanRequest, params, "plan");
    const plan = { ...rest, text };
    const reply = (verdict: PlanVerdict): JsonObject => ({
      outcome: verdict.accepted ? { outcome: "accepted" } : { outcome: "rejected", reason: verdict.reason },
    });
    if (this.#rules.approve === "ask") return this.#ask((answer) => ({ type: "plan", plan, answer }), reply);
    this.#feed.push({ type: "plan", plan });
    return reply(this.#rules.approve === "all" ? { accepted: true } : UNATTENDED);
  }

  questions(params: JsonObject): JsonObject | Promise<JsonObject> {
    const { title, questions } = read(QuestionRequest, params, "question");
    const reply = (given: Answer[] | undefined): JsonObject => {
      const answers = given?.map(({ questionId, optionIds }) => ({ questionId, selectedOptionIds: optionIds }));
      return { outcome: answers ? { outcome: "answered", answers } : { outcome: "skipped" } };
    };
    if (this.#rules.approve !== "ask" || questions.length === 0) return reply(undefined);
    return this.#ask((answer) => ({ type: "question", title: title || undefined, questions, answer }), reply);
  }

  #ask<T>(eventOf: (answer: (value: T) => void) => Ask, reply: (value: T) => JsonObject): Promise<JsonObject> {
    const { promise, resolve } = Promise.withResolvers<JsonObject>();
    const settle = (outcome: () => JsonObject): void => {
      if (this.#open.delete(withdraw)) resolve(outcome());
    };
    const withdraw = (): void => settle(() => CANCELLED);
    this.#open.add(withdraw);
    this.#feed.push(eventOf((value) => settle(() => reply(value))));
    return this.#feed.excused(promise);
  }
}

/** Never an `always` option, which would write a lasting rule. Several `once` options are a question's answers. */
function onceOption(options: PermissionRequest["options"], verb: "allow" | "reject"): string | undefined {
  const once = options.filter(({ kind }) => kind === `${verb}_once`);
  return (once.find(({ optionId }) => optionId === `${verb}-once`) ?? (once.length === 1 ? once[0] : undefined))
    ?.optionId;
}
