/** OpenCode 1 tells a plugin nothing of its terminal until a message is sent, so the selected model is read at the source. */
import { readFileSync, unwatchFile, watchFile } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { PROVIDER_ID } from "./provider.ts";

export interface ModelSettingsV1 {
  model?: string;
  default_agent?: string;
  agent?: Record<string, { model?: string } | undefined>;
  enabled_providers?: string[];
  disabled_providers?: string[];
}

const WATCH_INTERVAL_MS = 500;

/** Calls `listener` with the Cursor model that the terminal opens with, and with each one picked later. */
export function onModelSelected(config: ModelSettingsV1, listener: (model: string) => void, until: AbortSignal): void {
  const { enabled_providers: enabled, disabled_providers: disabled } = config;
  // The terminal runs its server, and so the plugins, in a worker.
  const inTerminal = /tui[\\/]worker\./.test(process.argv[1] ?? "");
  if (!inTerminal || disabled?.includes(PROVIDER_ID) || enabled?.includes(PROVIDER_ID) === false) return;
  const report = (name: string | undefined): void => {
    if (name?.startsWith(`${PROVIDER_ID}/`)) listener(name.slice(PROVIDER_ID.length + 1));
  };

  const recents = join(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "opencode", "model.json");
  let latest = latestPick(recents);
  const agent = config.agent?.[flag("--agent") ?? config.default_agent ?? "build"];
  const onlyChoice = enabled?.length === 1 ? `${PROVIDER_ID}/auto` : undefined;
  report(flag("--model", "-m") ?? agent?.model ?? config.model ?? latest ?? onlyChoice);

  const onChange = (): void => {
    const before = latest;
    latest = latestPick(recents);
    if (latest !== before) report(latest);
  };
  watchFile(recents, { persistent: false, interval: WATCH_INTERVAL_MS }, onChange);
  until.addEventListener("abort", () => unwatchFile(recents, onChange));
}

function latestPick(file: string): string | undefined {
  try {
    const { recent } = JSON.parse(readFileSync(file, "utf8")) as { recent: { providerID: string; modelID: string }[] };
    return recent[0] && `${recent[0].providerID}/${recent[0].modelID}`;
  } catch {
    // Nobody has picked a model yet.
    return undefined;
  }
}

/** A worker is not given the command line, and only Linux has it elsewhere. */
function flag(...names: string[]): string | undefined {
  if (process.platform !== "linux") return undefined;
  const words = readFileSync("/proc/self/cmdline", "utf8").split(/[\0=]/);
  return words.findLast((_, index) => names.includes(words[index - 1] ?? ""));
}
