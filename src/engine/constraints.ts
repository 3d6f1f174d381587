/**
 * Cursor cannot be held to a format. So the model is asked, its answer is judged here, a fault is
 * corrected once in the same session, and a second one is the error `invalid_output`.
 */
import { CursorxError, messageOf } from "../core/errors.ts";
import type { TurnEnd } from "../core/events.ts";
import type { JsonSchema, SchemaCheck } from "./json-schema.ts";
import { jsonCandidates } from "../core/json-text.ts";
import { failure, isAnswered } from "./prompt.ts";

export type { JsonSchema };

/** `json` is the model's own spelling of `value`, so that no long number is rounded. */
export type JsonVerdict = { json: string; value: unknown; fault?: undefined } | { fault: string };

const MOST_CANDIDATES = 20;
const SEVERAL = { fault: "The answer holds several JSON values, and it is not clear which is meant." };

/** The demand that an answer be JSON. */
export class JsonFormat {
  private constructor(
    /** Without one, any object will do. */
    readonly schema: JsonSchema | undefined,
    private readonly check: SchemaCheck,
  ) {}

  /** Rejects with `usage` for a schema that cannot be used, so call it before anything is spent. */
  static async of(schema?: JsonSchema): Promise<JsonFormat> {
    const { compileSchema } = await import("./json-schema.ts");
    return new JsonFormat(schema, compileSchema(schema ?? { type: "object" }));
  }

  /** Finds the JSON in the text after a turn's last tool call. Throws `usage` if the schema is too costly to check. */
  read(finalText: string): JsonVerdict {
    const candidates = jsonCandidates(finalText);
    // A model that shows a draft, or repeats the schema, puts its answer last.
    const last = candidates.findLast(({ apart }) => apart);
    return last ? this.#judge(last.text) : this.#pick(candidates.map(({ text }) => text));
  }

  /** Among sentences nothing marks the answer, so it must be the one value that fits, with none like it after it. */
  #pick(texts: string[]): JsonVerdict {
    if (texts.length === 0) return { fault: "The answer holds no JSON." };
    if (texts.length > MOST_CANDIDATES) return SEVERAL;
    const [answer, rival] = new Set(texts.filter((text) => !this.#judge(text).fault));
    if (!answer) return this.#judge(texts.reduce((longest, text) => (text.length < longest.length ? longest : text)));
    return rival || texts.findLast((text) => text[0] === answer[0]) !== answer ? SEVERAL : this.#judge(answer);
  }

  #judge(json: string): JsonVerdict {
    let value: unknown;
    try {
      value = JSON.parse(json);
    } catch (error) {
      return { fault: `The answer is not valid JSON: ${messageOf(error)}.` };
    }
    const fault = this.check(value);
    return fault ? misfit(fault) : { json, value };
  }
}

export function misfit(how: string): JsonVerdict {
  return { fault: `The JSON does not fit the schema: ${how}.` };
}

/**
 * Holds an answer that ended in `end` to a constraint, and returns how it ends after that. `judge` gives the
 * fault of the latest answer, and `correct` sends that to the model.
 */
export async function enforce(
  end: TurnEnd,
  judge: () => string | undefined | Promise<string | undefined>,
  correct: (fault: string) => Promise<TurnEnd>,
): Promise<TurnEnd> {
  const fault = isAnswered(end) && (await judge());
  if (!fault) return end;
  const corrected = await correct(fault);
  const remaining = isAnswered(corrected) && (await judge());
  return remaining ? failure(invalidOutput(remaining)) : corrected;
}

/** The fault of a response that had to call the `named` tool, or without a name any tool. */
export function toolFault(called: readonly string[], named?: string): string | undefined {
  if (named === undefined) return called.length > 0 ? undefined : "No tool was called.";
  return called.includes(named) ? undefined : `The tool ${JSON.stringify(named)} was not called.`;
}

function invalidOutput(fault: string): CursorxError {
  return new CursorxError("invalid_output", `The model did not answer as asked, even after a correction. ${fault}`, {
    hint: "Try another model, or ask for something simpler.",
  });
}
