/**
 * Cursor cannot be held to a format. So the model is asked, its answer is judged here, a fault is
 * corrected once in the same session, and a second one is the error `invalid_output`.
 */
import { CursorxError, messageOf } from "../core/errors.ts";
import type { JsonSchema, SchemaCheck } from "./json-schema.ts";

export type { JsonSchema };

/** `json` is the model's own spelling of `value`, so that no long number is rounded. */
export type JsonVerdict = { json: string; value: unknown; fault?: undefined } | { fault: string };

const FENCE = /^ {0,3}```([^`\n]*)$/;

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
    const whole = parsed(finalText.trim());
    const found = whole.fault ? parsed(lastJsonBlock(finalText) ?? longestBracketed(finalText)) : whole;
    if (found.fault !== undefined) return found;
    const fault = this.check(found.value);
    return fault ? { fault: `The JSON does not fit the schema: ${fault}.` } : found;
  }
}

/** The fault of a response that had to call the `named` tool, or without a name any tool. */
export function toolFault(called: readonly string[], named?: string): string | undefined {
  if (named === undefined) return called.length > 0 ? undefined : "No tool was called.";
  return called.includes(named) ? undefined : `The tool ${JSON.stringify(named)} was not called.`;
}

/** For a fault that a correction did not cure. */
export function invalidOutput(fault: string): CursorxError {
  return new CursorxError("invalid_output", `The model did not answer as asked, even after a correction. ${fault}`, {
    hint: "Try another model, or ask for something simpler.",
  });
}

function parsed(json: string): JsonVerdict {
  if (!json) return { fault: "The answer holds no JSON." };
  try {
    return { json, value: JSON.parse(json) };
  } catch (error) {
    return { fault: `The answer is not valid JSON: ${messageOf(error)}.` };
  }
}

/** The last fenced block that is marked as JSON. A model that shows a draft puts its answer last. */
function lastJsonBlock(text: string): string | undefined {
  let open: { language: string; lines: string[] } | undefined;
  let last: string | undefined;
  for (const line of text.split("\n")) {
    const language = FENCE.exec(line)?.[1]?.trim().toLowerCase();
    if (language === undefined) open?.lines.push(line);
    else if (!open) open = { language, lines: [] };
    else {
      const content = open.lines.join("\n").trim();
      if (open.language === "json" || (open.language === "" && !parsed(content).fault)) last = content;
      open = undefined;
    }
  }
  return last;
}

/** Only outermost brackets count, closed or not: a piece of JSON that was cut short must not pass for the whole. */
function longestBracketed(text: string): string {
  let [longest, start, depth, quoted] = ["", 0, 0, false];
  for (let index = 0; index < text.length; index++) {
    const character = text[index];
    if (quoted) {
      if (character === "\\") index++;
      else quoted = character !== '"';
    } else if (character === "{" || character === "[") {
      if (depth++ === 0) start = index;
    } else if (depth > 0 && character === '"') quoted = true;
    else if (depth > 0 && (character === "}" || character === "]") && --depth === 0) {
      if (index + 1 - start >= longest.length) longest = text.slice(start, index + 1);
    }
  }
  return depth > 0 && text.length - start > longest.length ? text.slice(start) : longest;
}
