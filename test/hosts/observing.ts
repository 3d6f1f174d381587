/** What the tests of both hosts look at from outside. */
import { cursorx } from "../support/binary.ts";
import type { StandIn } from "../support/stand-in/stand-in.ts";

/** What `logs`, `usage` or `ps` lists. */
export async function listed(cli: StandIn, command: string): Promise<Record<string, string>[]> {
  const text = (await cursorx([command, "--json"], cli)).stdout.trim();
  return JSON.parse(command === "logs" ? `[${text.replaceAll("\n", ",")}]` : text) as Record<string, string>[];
}

/** The process of each session that Cursor was asked to open. */
export function sessionsOpened(cli: StandIn): number[] {
  return cli.received.filter(({ message }) => message.method === "session/new").map(({ pid }) => pid);
}
