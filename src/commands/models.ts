import type { ModelInfo } from "../core/model.ts";
import { printable } from "../core/printable.ts";
import { jsonText } from "../terminal/format.ts";
import { aligned } from "../terminal/table.ts";
import { defineCommand } from "./shared/command.ts";
import { prepare } from "./shared/engine.ts";
import { exitCodeOf } from "./shared/exit-codes.ts";

export default defineCommand({
  flags: {
    json: { type: "boolean", description: "Print the list as JSON" },
    refresh: { type: "boolean", description: "Ask Cursor again, even if the cached list is fresh" },
  },
  async run({ flags, env }) {
    const { cursor } = await prepare({}, env);
    const list = await cursor.models(flags.refresh ? { discover: "always" } : {});
    console.log(flags.json ? jsonText(list, 2) : table(list.models));
    if (!list.error) return 0;

    const { log, reportError } = await import("./shared/messages.ts");
    log.warn(
      list.source === "cache" ? "This list is from an earlier run." : "This is a built-in list, not your account's.",
    );
    reportError(list.error);
    return exitCodeOf(list.error);
  },
});

function table(models: ModelInfo[]): string {
  return aligned([["MODEL", "NAME", "CONTEXT", "EFFORT", "OPTIONS"], ...models.map(cellsOf)]).join("\n");
}

function cellsOf({ id, name, contextWindow, contextSizes, efforts, thinking, fast }: ModelInfo): string[] {
  const context = contextSizes.join(" ") || `${Math.round(contextWindow / 1000)}k`;
  const options = [thinking && "thinking", fast && "fast"].filter(Boolean);
  return [id, name, context, efforts.join(" "), options.join(" ")].map(printable);
}
