/** The Responses API has several kinds of tool, in namespaces. Cursor gets each as one function with a flat name. */
import * as v from "valibot";
import type { HostCall } from "../../core/events.ts";
import type { HostTool } from "../../core/message.ts";
import type { JsonObject } from "../../wire/json.ts";
import { badField } from "../failure.ts";
import type { WebSearch } from "../web-search.ts";
import { checked, Domains, Flag, functionTool, Name, object, optional, SchemaObject, string } from "./fields.ts";
import type { Leniency } from "./leniency.ts";
import { customCall, customTool, functionCall } from "./openai.ts";

const TOOL_SEARCH = "tool_search";
export const SEARCH_TYPES = [
  "web_search",
  "web_search_2025_08_26",
  "web_search_preview",
  "web_search_preview_2025_03_11",
] as const;

const Search = v.object({ filters: optional(v.object({ allowed_domains: Domains, blocked_domains: Domains })) });

const Definition = v.object({
  name: Name,
  description: optional(v.string()),
  parameters: optional(SchemaObject),
  strict: Flag,
  format: optional(v.object({ definition: optional(v.string()) })),
});

/** How the client knows a tool. */
export interface ToolOrigin {
  type: "function" | "custom" | "tool_search";
  name: string;
  namespace?: string;
}

export class FlatTools {
  /** Set once a web search is among the tools. */
  webSearch: WebSearch | undefined;
  readonly #tools = new Map<string, { tool: HostTool; origin: ToolOrigin }>();

  constructor(private readonly leniency: Leniency) {}

  get offered(): HostTool[] {
    return Array.from(this.#tools.values(), ({ tool }) => tool);
  }

  findOrigin(flatName: string): ToolOrigin {
    return this.#tools.get(flatName)?.origin ?? { type: "function", name: flatName };
  }

  /** Adds the tools of a list, and returns their flat names. */
  add(tools: unknown, listField: string, namespace?: v.InferOutput<typeof Definition>): string[] {
    return this.leniency.tools(tools, listField, (tool, field) => {
      const { type } = tool;
      if (type === "namespace" && !namespace)
        return this.add(tool.tools, `${field}.tools`, checked(Definition, tool, field));
      if (typeof type === "string" && type.startsWith("web_search")) {
        const { filters } = checked(Search, tool, field);
        this.webSearch = { allowedDomains: filters?.allowed_domains, blockedDomains: filters?.blocked_domains };
        return [];
      }
      if (type !== "function" && type !== "custom" && (type !== TOOL_SEARCH || tool.execution !== "client")) {
        const types = '"function", "custom", "namespace" or "web_search"';
        throw badField(`${field}.type`, `must be ${types}: cursorx hosts no other tools`);
      }

      const definition = checked(Definition, type === TOOL_SEARCH ? { ...tool, name: type } : tool, field);
      const origin = { type, name: definition.name, namespace: namespace?.name } as const;
      const name = flatName(origin);
      const namesake = this.#tools.get(name)?.origin;
      if (namesake && namesake.name !== origin.name)
        throw badField(`${field}.name`, "is another tool's, once joined to its namespace");
      const description = [namespace?.description, definition.description].filter(Boolean).join("\n\n");
      const offered =
        type === "custom"
          ? customTool(name, description, definition.format?.definition)
          : functionTool({ ...definition, name, description });
      this.#tools.set(name, { tool: offered, origin });
      return [name];
    });
  }
}

export function flatName({ name, namespace }: { name: string; namespace?: string }): string {
  return namespace ? `${namespace}__${name}` : name;
}

/** An item of the history that is a call, as the model would have made it. */
export function readCall(item: JsonObject, field: string): HostCall {
  const id = string(item.call_id, `${field}.call_id`);
  if (item.type === "tool_search_call")
    return { id, name: TOOL_SEARCH, arguments: object(item.arguments, `${field}.arguments`) };
  const namespace = string(item.namespace ?? "", `${field}.namespace`);
  const name = flatName({ name: string(item.name, `${field}.name`), namespace });
  return (item.type === "custom_tool_call" ? customCall : functionCall)(id, name, item, field);
}
