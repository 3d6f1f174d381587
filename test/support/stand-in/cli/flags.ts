import type { Quirks } from "../contract.ts";
import { exit } from "./lifetime.ts";

export const SWITCHES = [
  ...(["print", "stream-partial-output", "list-models", "plan", "force", "yolo", "auto-review", "trust"] as const),
  ...(["approve-mcps", "continue", "version", "help"] as const),
];
export const VALUED = [
  ...(["output-format", "model", "mode", "sandbox", "workspace", "add-dir", "plugin-dir", "resume"] as const),
  ...(["api-key", "header", "endpoint"] as const),
];
const HIDDEN_SWITCHES = [
  ...(["single-turn", "disable-auto-update", "disable-project-configs", "disable-indexing"] as const),
  ...(["disable-codebase-ref", "exclude-workspace-context", "show-thinking"] as const),
];
const HIDDEN_VALUED = [
  ...(["allowed-tools", "exclude-tools", "image", "new-session-id", "background-shell-timeout", "format"] as const),
  ...(["system-prompt", "conversation-history-file", "data-dir", "auth-token"] as const),
];
const SHORT: Record<string, string> = { p: "print", f: "force", v: "version", h: "help", H: "header", e: "endpoint" };

/** A flag that takes a value holds every value that it was given. */
export type Flags = { [Name in (typeof SWITCHES | typeof HIDDEN_SWITCHES)[number]]?: true } & {
  [Name in (typeof VALUED | typeof HIDDEN_VALUED)[number]]?: string[];
};

export async function parseFlags(argv: string[], quirks: Quirks): Promise<{ flags: Flags; words: string[] }> {
  const switches: string[] = [...SWITCHES, ...HIDDEN_SWITCHES];
  const valued: string[] = [...VALUED, ...HIDDEN_VALUED];
  const flags: Record<string, true | string[]> = {};
  const words: string[] = [];
  const rest = [...argv];
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    const [, spelling, attached] = /^--?([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    if (word === "--") words.push(...rest.splice(0));
    else if (!spelling) words.push(word);
    else {
      const name = SHORT[spelling] ?? spelling;
      const dropped = quirks.unknownFlags?.some((flag) => flag.replace(/^--/, "") === name);
      const misplaced = words[0] === "acp" && !quirks.noAcp && name !== "help";
      if (dropped || misplaced || ![...switches, ...valued].includes(name)) {
        return exit(1, `error: unknown option '${word}'`);
      }
      if (switches.includes(name)) flags[name] = true;
      else {
        const value = attached ?? rest.shift() ?? (await exit(1, `error: option '${word}' argument missing`));
        flags[name] = [...((flags[name] as string[] | undefined) ?? []), value];
      }
    }
  }
  return { flags, words };
}
