import { CursorxError } from "../core/errors.ts";
import { didYouMean } from "../core/suggest.ts";
import { type Host, HOST_NAMES } from "../setup/host-files.ts";

export const ALL_HOSTS = Object.keys(HOST_NAMES) as Host[];

export const LOCAL_FLAG = {
  local: { type: "boolean", description: "Change this project's settings, and not your own" },
} as const;

export function namedHosts(operands: string[]): Host[] {
  return [...new Set(operands)].map((name) => {
    const host = ALL_HOSTS.find((known) => known === name.toLowerCase());
    if (host) return host;
    throw new CursorxError("usage", `Unknown host ${JSON.stringify(name)}.`, { hint: didYouMean(name, ALL_HOSTS) });
  });
}
