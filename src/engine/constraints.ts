/** Judges an answer by what its request demands: JSON, or a call of a tool. */
import { messageOf } from "../core/errors.ts";
import type { HostCall } from "../core/events.ts";
import { jsonCandidates } from "../core/json-text.ts";
import type { HostTool } from "../core/message.ts";
import type { JsonSchema, SchemaCheck } from "./json-schema.ts";

export type { JsonSchema };

/** `json` is the model's own spelling of `value`, so that no long number is rounded. */
export type JsonVerdict = { json: string; value: unknown; fault?: undefined } | { fault: string };

const MOST_CANDIDATES = 20;
const SEVERAL = { fault: "The answer holds several JSON values, and it is not clear which is meant." };

/** The demand that an answer be JSON. */
export class JsonFormat {
  private constructor(
    /** Without a schema, any object will do. */
    readonly schema: JsonSchema | undefined,
    private readonly check: SchemaCheck,
  ) {}

  /** Rejects with `usage` for a schema that cannot be used, so call it before anything is spent. */
  static async of(schema?: JsonSchema): Promise<JsonFormat> {
    const { compileCheck } = await import("./json-schema.ts");
    return new JsonFormat(schema, compileCheck(schema ?? { type: "object" }));
  }

  /** Finds the JSON in the text after a turn's last tool call. Throws `usage` if the schema is too costly to check. */
  read(finalText: string): JsonVerdict {
    const candidates = jsonCandidates(finalText);
    // A model that shows a draft, or repeats the schema, puts its answer last.
    const last = candidates.findLast(({ apart }) => apart);
    return last ? this.#judge(last.text) : this.#pick(candidates.map(({ text }) => text));
  }

  /** Picks the answer from JSON within sentences. Only one value may fit, and none of its kind may follow it. */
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

/** Gives the check of calls to `strict` tools, if there are any. A schema that cannot be used checks nothing. */
export async function strictCheck(
  tools: readonly HostTool[],
): Promise<((call: HostCall) => string | undefined) | undefined> {
  if (!tools.some(({ strict }) => strict)) return undefined;
  const { compileCheck } = await import("./json-schema.ts");
  return (call) => {
    const tool = tools.find(({ name }) => name === call.name);
    try {
      return tool?.strict ? compileCheck(tool.parameters)(call.arguments) : undefined;
    } catch {
      // The model cannot mend the client's schema, and the client may still take the call.
      return undefined;
    }
  };
}

/** The fault of a response that had to call the `named` tool, or without a name any tool. */
export function toolFault(called: readonly string[], named?: string): string | undefined {
  if (named === undefined) return called.length > 0 ? undefined : "No tool was called.";
  return called.includes(named) ? undefined : `The tool ${JSON.stringify(named)} was not called.`;
}
