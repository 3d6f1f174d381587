/** The Responses API has several kinds of tool, in namespaces. Cursor gets each as one function with a flat name. */
import * as v from "valibot";
import type { HostCall } from "../../core/events.ts";
import type { HostTool } from "../../core/message.ts";
import { type JsonObject, stringOr } from "../../wire/json.ts";
import { badField } from "../failure.ts";
import { checked, Name, object, objects, optional, SchemaObject, string, toolOf } from "./fields.ts";
import { customCall, customTool, functionCall } from "./openai.ts";

const TOOL_SEARCH = "tool_search";

const Definition = v.object({
  name: Name,
  description: optional(v.string()),
  parameters: optional(SchemaObject),
  format: optional(v.object({ definition: optional(v.string()) })),
});

/** How the client knows a tool. */
export interface ToolOrigin {
  type: "function" | "custom" | "tool_search";
  name: string;
  namespace?: string;
}

export class FlatTools {
  readonly #tools = new Map<string, { tool: HostTool; origin: ToolOrigin }>();

  constructor(private readonly lenient: boolean) {}

  get offered(): HostTool[] {
    return Array.from(this.#tools.values(), ({ tool }) => tool);
  }

  originOf(flatName: string): ToolOrigin {
    return this.#tools.get(flatName)?.origin ?? { type: "function", name: flatName };
  }

  add(tools: unknown, listField: string, namespace?: v.InferOutput<typeof Definition>): void {
    objects(tools, listField, (tool, field) => {
      const { type } = tool;
      if (type === "namespace" && !namespace)
        return this.add(tool.tools, `${field}.tools`, checked(Definition, tool, field));
      if (type !== "function" && type !== "custom" && (type !== TOOL_SEARCH || tool.execution !== "client")) {
        // A search is on offer in every request of some clients, and a model is free not to use it.
        if (this.lenient || stringOr(type, "").startsWith("web_search")) return;
        throw badField(`${field}.type`, 'must be "function", "custom" or "namespace": cursorx hosts no tools');
      }

      const named = type === TOOL_SEARCH ? { ...tool, name: type } : tool;
      const { name, description, parameters, format } = checked(Definition, named, field);
      const origin = { type, name, namespace: namespace?.name } as const;
      const flat = flatName(origin);
      const namesake = this.#tools.get(flat)?.origin;
      if (namesake && namesake.name !== name)
        throw badField(`${field}.name`, "is another tool's, once joined to its namespace");
      const about = [namespace?.description, description].filter(Boolean).join("\n\n");
      const offered = type === "custom" ? customTool(flat, about, format?.definition) : toolOf(flat, about, parameters);
      this.#tools.set(flat, { tool: offered, origin });
    });
  }
}

export function flatName({ name, namespace }: { name: string; namespace?: string }): string {
  return namespace ? `${namespace}__${name}` : name;
}

/** An item of the history that is a call, as the model would have made it. */
export function callIn(item: JsonObject, field: string): HostCall {
  const id = string(item.call_id, `${field}.call_id`);
  if (item.type === "tool_search_call")
    return { id, name: TOOL_SEARCH, arguments: object(item.arguments, `${field}.arguments`) };
  const namespace = string(item.namespace ?? "", `${field}.namespace`);
  const name = flatName({ name: string(item.name, `${field}.name`), namespace });
  return (item.type === "custom_tool_call" ? customCall : functionCall)(id, name, item, field);
}
