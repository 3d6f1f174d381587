/** All the live checks, on one backend. */
import type { ErrorCode } from "../../core/errors.ts";
import type { ModelInfo } from "../../core/model.ts";
import type { Backend } from "../../core/settings.ts";
import { type Choice, resolveModel } from "../../cursor/models/ids.ts";
import { chat } from "./chat.ts";
import { type CheckId, type Finding, inconclusive, skipped } from "./check.ts";
import { type Checklist, findingOf } from "./checklist.ts";
import type { Context } from "./context.ts";
import { FENCE_CHECKS, probeFence } from "./fence-checks.ts";
import { Rehearsal } from "./rehearsal.ts";
import { LONG_ANSWER } from "./script.ts";
import type { Timings } from "./stopwatch.ts";
import { checkHostEdit, checkModelChoice, checkToolResult, judgeStreaming } from "./turn-checks.ts";

const LIVE_CHECKS: CheckId[] = [
  "model-choice",
  "streaming",
  "tool-inline",
  "tool-by-prompt",
  "host-edit",
  ...FENCE_CHECKS,
];

/** Faults of the account or the network, which the other backend would meet too. */
export const NOT_THE_BACKEND: (ErrorCode | undefined)[] = ["signed_out", "quota", "rate_limited", "network", "refused"];
/** After one of these, the other checks would only spend time or prompts on the same failure. */
const FINAL: (ErrorCode | undefined)[] = [...NOT_THE_BACKEND, "model_unavailable", "timeout"];

export interface Subject {
  backend: Backend;
  /** The `model` setting. */
  model: string;
  /** The account's. */
  models: ModelInfo[];
}

export class Trial {
  timings: Timings | undefined;

  constructor(
    private readonly list: Checklist,
    private readonly context: Context,
    private readonly subject: Subject,
  ) {}

  async run(): Promise<void> {
    await this.list.run("model-choice", [], () => this.#checkModel());
    await this.#check("streaming", async (rehearsal) => {
      const seen = await chat(rehearsal, LONG_ANSWER);
      this.timings = seen.timings;
      return judgeStreaming(seen);
    });
    await this.#check("tool-inline", (rehearsal) => checkToolResult(rehearsal, false));
    await this.#check("tool-by-prompt", (rehearsal) => checkToolResult(rehearsal, true));
    await this.#check("host-edit", checkHostEdit);
    const obstacle = this.list.obstacleTo(this.#finalFailures);
    if (obstacle) noteTheRest(this.list, skipped(obstacle));
    else await this.#checkFence();
  }

  get #finalFailures(): CheckId[] {
    return this.list.checks.filter(({ code }) => FINAL.includes(code)).map(({ id }) => id);
  }

  #check(id: CheckId, examine: (rehearsal: Rehearsal) => Promise<Finding>): Promise<Finding> {
    return this.list.run(id, this.#finalFailures, async () => {
      await using rehearsal = await this.#rehearse();
      return await examine(rehearsal);
    });
  }

  /** Auto is what a session starts with, so a model that has a tier to choose is asked for in its place. */
  async #checkModel(): Promise<Finding> {
    const { model, models } = this.subject;
    const isAuto = choiceAmong(models, model).family === "auto";
    const id = isAuto ? cheapNamedModel(models) : model;
    if (!id) return inconclusive("The account has no model but auto.");

    await using rehearsal = await this.#rehearse(id);
    const finding = await checkModelChoice(rehearsal, choiceAmong(models, id)).catch(findingOf);
    if (!isAuto) return finding;
    if (finding.code === "quota") return inconclusive(`The plan does not cover ${id}. Name a model with --model.`);
    // The other checks use auto, so this failure is not in their way.
    return finding.code === "model_unavailable" ? { ...finding, code: undefined } : finding;
  }

  async #checkFence(): Promise<void> {
    try {
      const findings = probeFence(this.subject.backend, () => this.#rehearse());
      for await (const [id, finding] of findings) this.list.note(id, finding);
    } catch (thrown) {
      const [id] = unnoted(this.list);
      this.list.note(id!, findingOf(thrown));
      noteTheRest(this.list, skipped(this.list.obstacleTo([id!])!));
    }
  }

  #rehearse(model = this.subject.model): Promise<Rehearsal> {
    return Rehearsal.open(this.context, this.subject.backend, { id: model });
  }
}

/** What `id` asks for. Throws if the account lacks the model. */
export function choiceAmong(models: ModelInfo[], id: string): Choice {
  // A family that has only its Fast tier is listed under that id.
  const families = models.map((model) => model.id.replace(/-fast$/, ""));
  return resolveModel({ id }, families);
}

/** Gives `finding` to each live check that has none yet. */
export function noteTheRest(list: Checklist, finding: Finding): void {
  for (const id of unnoted(list)) list.note(id, finding);
}

function unnoted({ checks }: Checklist): CheckId[] {
  return LIVE_CHECKS.filter((id) => !checks.some((check) => check.id === id));
}

/** Composer is Cursor's own, and starts on its Fast tier. */
function cheapNamedModel(models: ModelInfo[]): string | undefined {
  const named = models.filter(({ id }) => id !== "auto" && !id.endsWith("-fast"));
  return (named.find(({ id }) => id.startsWith("composer")) ?? named.find(({ fast }) => fast) ?? named[0])?.id;
}
