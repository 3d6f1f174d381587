import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { textPart } from "../../src/core/content.ts";
import type { TurnEvent } from "../../src/core/events.ts";
import { createCursor, type CursorOptions } from "../../src/cursor/cursor.ts";
import { profilesFolder } from "../../src/cursor/profile-folders.ts";
import type { Session, SessionOptions } from "../../src/cursor/session.ts";
import { withReplay } from "../../src/replay/replay.ts";
import { type StandInOptions, standIn } from "./stand-in/stand-in.ts";
import { type FinishedTurn, finish } from "./turns.ts";
import { UNHURRIED } from "./waiting.ts";

/** The driver on a stand-in of its own. Disposing of it closes every session that `open` gave. */
export function driven({
  model,
  quirks,
  env,
  limits,
  replay,
  ...rest
}: StandInOptions & Partial<CursorOptions> & { replay?: string } = {}) {
  const cli = standIn({ model, quirks });
  const options = { env: { ...cli.env, ...env }, limits: { ...UNHURRIED, ...limits }, ...rest };
  const cursor = createCursor(withReplay(replay, options));
  const sessions: Session[] = [];
  const defaults: SessionOptions = {
    cwd: cli.workspace,
    model: { id: "auto" },
    policy: { fenced: [], approve: "all" },
  };
  return {
    cli,
    cursor,
    options,
    async open(wanted: Partial<SessionOptions> = {}): Promise<Session> {
      const session = await cursor.open({ ...defaults, ...wanted });
      sessions.push(session);
      return session;
    },
    /** Writes a file, named from the sandbox's root, and returns its path. */
    put(name: string, content: string | object, mode?: number): string {
      const path = join(cli.root, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content), { mode });
      return path;
    },
    sent: (method?: string) =>
      cli.received.map(({ message }) => message).filter((message) => !method || message.method === method),
    profiles: () => (existsSync(profilesFolder(cli.env)) ? readdirSync(profilesFolder(cli.env)) : []),
    async [Symbol.asyncDispose]() {
      await Promise.all(sessions.map((session) => session.close()));
      await cli[Symbol.asyncDispose]();
    },
  };
}

export function say(session: Session, text = "Go", onEvent?: (event: TurnEvent) => unknown, signal?: AbortSignal) {
  return finish(session.prompt([textPart(text)], signal), onEvent);
}

/** The last state of each tool call, in the order of their announcement. */
export function finalCalls(turn: FinishedTurn) {
  return [...new Map(turn.all("tool").map(({ call }) => [call.id, call])).values()];
}

/** Whether the process runs. One that has ended, but that nobody has reaped yet, does not. */
export async function runs(pid: number): Promise<boolean> {
  const stat = Bun.file(`/proc/${pid}/stat`);
  const state =
    process.platform === "linux"
      ? (await stat.text().catch(() => "")).replace(/^.*\) /s, "")
      : await Bun.$`ps -o state= -p ${pid}`.nothrow().text();
  return /^[^Z]/.test(state.trim());
}
