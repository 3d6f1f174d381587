import { CursorxError } from "../../core/errors.ts";
import type { Backend } from "../../core/settings.ts";
import { type Check, type CheckId, type Finding, skipped, TITLES, UPDATE_HINT } from "./check.ts";

export interface ChecklistOptions {
  /** Makes a text fit to publish. */
  censor: (text: string) => string;
  onCheck?: (check: Check) => void;
  signal?: AbortSignal;
  backend?: Backend;
}

/** Runs checks so that none can crash the run, and none fails for the fault of another. */
export class Checklist {
  readonly checks: Check[] = [];

  constructor(private readonly options: ChecklistOptions) {}

  /** Skips the check unless those that it `needs` went well. Rejects only when the run is interrupted. */
  async run(id: CheckId, needs: CheckId[], examine: () => Promise<Finding>): Promise<Finding> {
    this.options.signal?.throwIfAborted();
    const obstacle = this.obstacleTo(needs);
    const finding = obstacle ? skipped(obstacle) : await examine().catch(findingOf);
    this.note(id, finding);
    return finding;
  }

  /** What an interrupted check found is void, so this throws then. */
  note(id: CheckId, { status, detail, hint, code }: Finding): void {
    const { censor, onCheck, signal, backend } = this.options;
    signal?.throwIfAborted();
    const check = { id, title: TITLES[id], backend, status, detail: censor(detail), hint: hint && censor(hint), code };
    this.checks.push(check);
    onCheck?.(check);
  }

  hasPassed(id: CheckId): boolean {
    return this.checks.some((check) => check.id === id && check.status === "passed");
  }

  /** Names the failure that is in the way of whatever needs these checks. */
  obstacleTo(needs: CheckId[]): string | undefined {
    const unmet = this.checks.find(({ id, status }) => needs.includes(id) && ["failed", "skipped"].includes(status));
    return unmet?.status === "failed" ? `Skipped, because "${unmet.title}" failed.` : unmet?.detail;
  }
}

export function findingOf(thrown: unknown): Finding {
  const { code, message, hint } = CursorxError.from(thrown);
  // Many errors send the user to the doctor, who is already here.
  const goesInCircles = !hint || hint.includes("cursorx doctor");
  return { status: "failed", detail: message, hint: goesInCircles ? nextStepFor(code) : hint, code };
}

function nextStepFor(code: CursorxError["code"]): string {
  if (code === "timeout") return "Check your network, and HTTPS_PROXY if you are behind a proxy.";
  if (code === "tools_unavailable") return "Run `cursor-agent update`, or try the other `backend`.";
  const ofTheBuild = ["crashed", "protocol", "fence_breached", "failed"].includes(code);
  return ofTheBuild ? UPDATE_HINT : "Correct that, and run `cursorx doctor` again.";
}
