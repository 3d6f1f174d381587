import type { Actions } from "../contract.ts";
import type { Call, Outcome } from "./calls.ts";

/** How a turn looks from outside: as ACP messages, or as print mode's events. */
export interface Surface extends Pick<Actions, "todos" | "plan" | "ask" | "request"> {
  showsImages: boolean;
  say(chunk: string, copies: number): Promise<void>;
  think(chunk: string): Promise<void>;
  /** False for a tool that the model was never given. */
  offers(tool: Call["tool"] | "todos" | "plan" | "ask" | "subagent"): boolean;
  announce(call: Call): ShownCall;
  subagent(task: string, run: (child: Surface) => Promise<void>): Promise<void>;
}

export interface ShownCall {
  askPermission(): Promise<boolean>;
  complete(outcome: Outcome): Promise<void>;
}
