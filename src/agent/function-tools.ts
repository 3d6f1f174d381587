import { AsyncLocalStorage } from "node:async_hooks";
import { inspect } from "node:util";
import { textPart } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import type { HostCall, ToolCall } from "../core/events.ts";
import type { HostTool, ToolMessage } from "../core/message.ts";
import { SERVER_NAME } from "../cursor/prompts.ts";
import { abortable } from "../cursor/waiting.ts";
import type { HookContext } from "./hooks.ts";
import { type Checked, compileSchema, type Schema, type ValueFormat } from "./schemas.ts";

/** A tool that runs in the program, and needs no approval. */
export interface FunctionTool<S = Schema> {
  /** Up to 64 letters, digits, `_` and `-`. */
  name: string;
  description: string;
  /** The schema of the tool's input, which is an object. A call that does not fit goes back to the model unrun. */
  schema: S;
  /** Text goes to the model as it is, any other value as JSON, and what it throws as an error. */
  run(input: Checked<S, Record<string, unknown>>, context: HookContext): unknown;
}

/** A program's tools, ready to be offered and run. */
export class FunctionTools {
  readonly offered: HostTool[];
  /** The calls that the running code is part of. There are several if a tool has prompted the agent. */
  readonly #callers = new AsyncLocalStorage<{ conversationId: string; running: boolean }[]>();

  private constructor(private readonly tools: Map<string, { tool: FunctionTool; format: ValueFormat }>) {
    this.offered = [...tools].map(([name, { tool, format }]) => ({
      name,
      description: tool.description,
      parameters: format.schema ?? {},
    }));
  }

  /** Rejects with `usage` if a schema cannot be used. */
  static async of(tools: readonly FunctionTool[]): Promise<FunctionTools> {
    const entries = tools.map(async (tool) => {
      const format = await compileSchema(tool.schema, "input")
        .then(requireObject)
        .catch((thrown: unknown) => {
          const { message, hint, cause } = CursorxError.from(thrown);
          throw new CursorxError("usage", `The tool ${tool.name} cannot be offered. ${message}`, { hint, cause });
        });
      return [tool.name, { tool, format }] as const;
    });
    return new FunctionTools(new Map(await Promise.all(entries)));
  }

  /** Whether the running code is part of a call for which that conversation waits. */
  holdsUp(conversationId: string): boolean {
    return this.#callers.getStore()?.some((call) => call.running && call.conversationId === conversationId) ?? false;
  }

  /** Whether the running code is part of any conversation's call. */
  get inCall(): boolean {
    return this.#callers.getStore()?.some((call) => call.running) ?? false;
  }

  /** Runs one call, and gives its last state. It never rejects, and does not wait for a tool that ignores an abort. */
  async run(call: HostCall, context: HookContext): Promise<ToolCall> {
    const caller = { conversationId: context.conversationId, running: true };
    try {
      const output = this.#callers.run([...(this.#callers.getStore() ?? []), caller], () =>
        this.#output(call, context),
      );
      return { ...runningCall(call), status: "completed", output: await abortable(output, context.signal) };
    } catch (thrown) {
      const ending = context.signal.aborted ? { interrupted: true as const } : { output: asText(thrown) };
      return { ...runningCall(call), status: "failed", ...ending };
    } finally {
      caller.running = false;
    }
  }

  async #output({ name, arguments: input }: HostCall, context: HookContext): Promise<string> {
    const { tool, format } = this.tools.get(name)!;
    const verdict = await format.read(JSON.stringify(input));
    if (verdict.fault !== undefined) throw new Error(`Not run. ${verdict.fault}`);
    context.signal.throwIfAborted();
    return asText(await tool.run(verdict.value, context));
  }
}

function requireObject(format: ValueFormat): ValueFormat {
  if ([format.schema?.type ?? "object"].flat().includes("object")) return format;
  throw new Error("Its schema must describe an object.");
}

/** Gives a text for any value, since a tool that has done its work must not seem to have failed and be called again. */
function asText(value: unknown): string {
  if (typeof value === "string") return value;
  if (value instanceof Error) return value.message || value.name;
  try {
    return JSON.stringify(value, (_key, member: unknown) => asJson(member)) ?? "";
  } catch {
    // The value refers to itself.
    return inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null });
  }
}

/** Converts the values that JSON would refuse, or would write as `{}`. */
function asJson(value: unknown): unknown {
  if (typeof value === "bigint" || value instanceof Error) return String(value);
  return value instanceof Map || value instanceof Set ? [...value] : value;
}

/** A function tool's call as the program sees it. */
export function runningCall({ id, name, arguments: input }: HostCall): ToolCall {
  return {
    id,
    kind: "mcp",
    title: name,
    arguments: input,
    status: "running",
    mcp: { server: SERVER_NAME, tool: name },
  };
}

export function toToolMessage({ id, output = "", status }: ToolCall): ToolMessage {
  return { role: "tool", callId: id, content: [textPart(output)], isError: status !== "completed" };
}
