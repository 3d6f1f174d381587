/** What Cursor is asked for a review, and the form of its answer. */
import { type Part, textPart } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { attachedFile } from "../cursor/prompts.ts";
import { isObject } from "../wire/json.ts";
import type { Finding } from "./results.ts";

/** A larger diff would leave most models no room to read the files around it. */
const MAX_DIFF_KB = 500;
const SEVERITIES = ["high", "medium", "low"];

export const REVIEW_SCHEMA = {
  type: "object",
  properties: {
    summary: { type: "string", description: "The verdict, in a few sentences" },
    findings: {
      type: "array",
      items: {
        type: "object",
        properties: {
          file: { type: "string", description: "Its path in the diff" },
          line: { type: "integer", description: "In the file as it is now" },
          severity: { enum: SEVERITIES },
          message: { type: "string", description: "What goes wrong, when, and how to mend it" },
        },
        required: ["file", "line", "severity", "message"],
      },
    },
  },
  required: ["summary", "findings"],
};

const TASK = `Review the change in the diff below. Look for what would go wrong: faults in logic, security holes, lost data, callers that break and tests that are missing. The project's files are as they are after the change, and you can read them for context. You cannot edit them or run a command. A change with no fault has no findings.`;

export function reviewPrompt(patch: string, focus: string | undefined): Part[] {
  if (Buffer.byteLength(patch) > MAX_DIFF_KB * 1024) {
    throw new CursorxError("usage", `The diff is over ${MAX_DIFF_KB} KB, which is too much for one review.`, {
      hint: "Give a later `base`, have git ignore generated files, or `ask` about some of the files.",
    });
  }
  return [textPart(focus ? `${TASK}\n\nAbove all, look at this: ${focus}` : TASK), attachedFile("changes.diff", patch)];
}

/** The review in a task's JSON answer, if it is one. The gravest finding comes first, so that a cut keeps it. */
export function readReview(value: unknown): { answer: string; findings: Finding[] } | undefined {
  if (!isObject(value) || typeof value.summary !== "string" || !Array.isArray(value.findings)) return undefined;
  const rank = (finding: unknown): number => (isObject(finding) ? SEVERITIES.indexOf(String(finding.severity)) : -1);
  if (value.findings.some((finding) => rank(finding) < 0)) return undefined;
  return { answer: value.summary, findings: (value.findings as Finding[]).toSorted((a, b) => rank(a) - rank(b)) };
}
