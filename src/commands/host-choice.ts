import { type Host, HOST_NAMES } from "../setup/host-files.ts";
import { unknownWord } from "./shared/command.ts";

export const ALL_HOSTS = Object.keys(HOST_NAMES) as Host[];

export const LOCAL_FLAG = {
  local: { type: "boolean", description: "Do it for this project only" },
} as const;

export function namedHosts(operands: string[]): Host[] {
  return [...new Set(operands)].map((name) => {
    const host = ALL_HOSTS.find((known) => known === name.toLowerCase());
    if (host) return host;
    throw unknownWord("host", name, ALL_HOSTS);
  });
}
