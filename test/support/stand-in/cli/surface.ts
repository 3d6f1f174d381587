import type { Actions } from "../contract.ts";
import type { Call, Outcome } from "./calls.ts";

type Unmediated = "todos" | "plan" | "ask" | "request" | "update" | "show" | "loadBuiltIn";

/** How a turn looks from outside: as ACP messages, or as print mode's events. */
export interface Surface extends Pick<Actions, Unmediated> {
  /** Whether an image in an MCP result reaches the model, which is known of print mode only. */
  showsImages: boolean;
  /** Whether the turn stays open until its background subagents have ended. */
  awaitsSubagents: boolean;
  /** How long a watch may last. Only under ACP is it open-ended. */
  watchMs?: number;
  say(chunk: string, copies: number): Promise<void>;
  think(chunk: string): Promise<void>;
  /** False for a tool that the model was never given. */
  offers(tool: Call["tool"] | "todos" | "plan" | "ask" | "subagent"): boolean;
  announce(call: Call): ShownCall;
  /** Resolves once the subagent has ended, although the call of one in the background completes at its launch. */
  subagent(task: string, run: (child: Surface) => Promise<void>, background: boolean): Promise<void>;
}

export interface ShownCall {
  askPermission(): Promise<boolean>;
  complete(outcome: Outcome): Promise<void>;
}
