import { existsSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { builtInModel } from "../built-in-model.ts";
import type { Actions, Chore, ContextEntry, Quirks } from "../contract.ts";
import { type Act, type Action, type Countdown, link, type TurnFacts, type TurnStart } from "../link.ts";
import type { Message, Peer } from "../rpc.ts";
import { exitNow } from "./lifetime.ts";
import { loginFolder, writeJson } from "./profile.ts";

export interface Performance {
  id: string;
  facts: TurnFacts;
  history: ContextEntry[];
  prompt: ContextEntry;
  actions: Actions;
  signal: AbortSignal;
}

/** Whoever stands behind the process: a test, or nobody. */
export interface Director {
  quirks: Quirks;
  /** Resolves once the test has noted the message, so that no reply can overtake the note. */
  received(message: Message): Promise<void>;
  setSignedOut(signedOut: boolean): Promise<void>;
  /** Overwrites the stored login. */
  storeCredential(credential: string): void;
  /** Whether the quirk has a failure left, which this uses up. */
  fails(quirk: Countdown): Promise<boolean>;
  noteCommand(group: number, runs: boolean): void;
  noteChore(chore: Chore): void;
  play(performance: Performance): Promise<void>;
  learn(turn: string, entry: ContextEntry): void;
  end(turn: string, interrupted: boolean): Promise<void>;
}

export async function directedBy(address: string, argv: string[]): Promise<Director> {
  const actors = new Map<string, Actions>();
  const entriesSent = new Map<string, number>();
  const socket = connect(address).on("close", () => exitNow(1));
  const peer: Peer = link(socket, {
    act({ actor, action, args }: Act) {
      const actions = actors.get(actor)!;
      if (action !== "subagent") return (actions[action] as Action)(...args);
      const [task, name, options] = args as [string, string, { background?: boolean }?];
      const play = (child: Actions) => {
        actors.set(name, child);
        return peer.call("playSubagent", name);
      };
      return actions.subagent(task, play, options);
    },
  });
  return {
    quirks: await peer.call("started", { pid: process.pid, argv, cwd: process.cwd(), env: process.env }),
    received: (message) => peer.call("received", message),
    setSignedOut: (signedOut) => peer.call("signedOut", signedOut),
    storeCredential: (apiKey) => writeJson(join(loginFolder(), "auth.json"), { apiKey }),
    fails: (quirk) => peer.call("fails", quirk),
    noteCommand: (group, runs) => peer.notify("command", [group, runs]),
    noteChore: (chore) => peer.notify("chore", chore),
    play({ id, facts, history, prompt, actions }) {
      const news = history.slice(entriesSent.get(facts.sessionId));
      entriesSent.set(facts.sessionId, history.length);
      actors.set(id, actions);
      return peer.call("play", { turn: id, facts, news, prompt } satisfies TurnStart);
    },
    learn: (turn, entry) => peer.notify("learn", [turn, entry]),
    end: (turn, interrupted) => peer.call("end", [turn, interrupted]),
  };
}

/** Run by hand, the stand-in keeps its login in a file of its own, and never touches a real `auth.json`. */
export function undirected(): Director {
  const marker = join(loginFolder(), "stand-in-signed-out");
  const quirks: Quirks = {
    signedOut: existsSync(marker),
    ...(JSON.parse(process.env.STAND_IN_QUIRKS || "{}") as Quirks),
  };
  let failedStarts = 0;
  return {
    quirks,
    received: async () => {},
    setSignedOut: async (signedOut) => (signedOut ? writeJson(marker, true) : rmSync(marker, { force: true })),
    storeCredential() {},
    fails: async (quirk) => failedStarts++ < (quirks[quirk] ?? 0),
    noteCommand() {},
    noteChore() {},
    play: ({ facts, history, prompt, actions, signal }) =>
      builtInModel({ ...facts, ...actions, context: [...history, prompt], signal }),
    learn() {},
    end: async () => {},
  };
}
