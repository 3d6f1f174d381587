import type { ModelInfo, ModelOption } from "../core/model.ts";
import { printable } from "../core/printable.ts";
import { jsonText } from "../terminal/format.ts";
import { aligned } from "../terminal/table.ts";
import { defineCommand } from "./shared/command.ts";
import { prepare } from "./shared/engine.ts";
import { toExitCode } from "./shared/exit-codes.ts";

export default defineCommand({
  flags: {
    json: { type: "boolean", description: "Print the list as JSON" },
    refresh: { type: "boolean", description: "Ask Cursor again, even if the cached list is fresh" },
  },
  async run({ flags, env }) {
    const { cursor } = await prepare({}, env);
    const list = await cursor.models(flags.refresh ? { discover: "always" } : {});
    console.log(flags.json ? jsonText(list, 2) : modelTable(list.models));
    if (!list.error) return 0;

    const { log, reportError } = await import("./shared/messages.ts");
    log.warn(
      list.source === "cache" ? "This list is from an earlier run." : "This is a built-in list, not your account's.",
    );
    reportError(list.error);
    return toExitCode(list.error);
  },
});

function modelTable(models: ModelInfo[]): string {
  const lines = aligned([["MODEL", "NAME", "CONTEXT", "EFFORT", "OPTIONS"], ...models.map(listCells)]);
  const example = models.flatMap(({ id, options = [] }) => options.map((option) => ({ id, option })))[0];
  if (example) {
    const { id: option, values, default: usual } = example.option;
    const id = `${example.id}[${option}=${values.findLast((value) => value !== usual) ?? usual}]`;
    lines.push("", printable(`* marks a default. To set an option, put it in brackets, as in -m '${id}'.`));
  }
  const aliases = models.flatMap(({ aliases = [] }) => aliases.map(({ name, id }) => [name, id].map(printable)));
  if (aliases.length > 0) lines.push("", ...aligned([["ALIAS", "MODEL"], ...aliases]));
  return lines.join("\n");
}

function listCells(model: ModelInfo): string[] {
  const { id, name, contextWindow, contextSizes, efforts, thinking, fast, options = [] } = model;
  const context = contextSizes.join(" ") || `${Math.round(contextWindow / 1000)}k`;
  const words = [thinking && "thinking", fast && "fast", ...options.map(describeOption)].filter(Boolean);
  return [id, name, context, efforts.join(" "), words.join(" ")].map(printable);
}

function describeOption({ id, values, default: usual }: ModelOption): string {
  return `${id}=${values.map((value) => (value === usual ? `${value}*` : value)).join("|")}`;
}
