/** What the bridge and the agent ask of the engine. They differ only in who owns the history: a host, or a transcript. */
import type { Part } from "../core/content.ts";
import type { HostCall, Turn, TurnEnd, TurnEvent } from "../core/events.ts";
import type { AssistantMessage, Message } from "../core/message.ts";
import type { AppliedModel } from "../core/model.ts";
import type { ToolBriefing } from "../cursor/prompts.ts";
import type { JsonSchema } from "./constraints.ts";
import type { Launch } from "./launch.ts";
import type { PromptPurpose } from "./observer.ts";

/** A conversation that awaits the model's next reply. The reply ends in an answer, or in calls of the launch's tools. */
export interface Request {
  launch: Launch;
  instructions: string;
  briefing: Briefing;
  history: History;
  /** What a new message is for. Results, and the prompts that see a message through, have purposes of their own. */
  purpose: PromptPurpose;
  /** The owner's reason for a prompt, for the journal. Unset, the engine gives its own. */
  why?: string;
  /** The session knows what the history no longer has, and must be given up. */
  startsOver?: boolean;
  /** Calls of the last reply that the history lacks, since they never ran. */
  droppedCalls?: readonly HostCall[];
  /** The request is a subagent's, so it must leave a seat free for the user's own message. */
  subagent?: boolean;
  /** Another conversation's call waits for this reply. */
  servesCall?: boolean;
  /** A host sends a failed request again by itself. For anyone else, the engine does. */
  retriedBy: "host" | "engine";
  /** The reader takes all the text for the answer, so an answer that broke off cannot begin anew. */
  keepsAllText?: boolean;
  toolChoice?: ToolChoice;
  /** Further calls of the same step wait for the next reply. */
  singleCall?: boolean;
  json?: { schema?: JsonSchema };
  /** The name after the slash with which the message begins. Cursor runs a command of its own by that name. */
  command?: string;
  /** Keeps a turn open while Cursor watches a background command, for a user who can end it. */
  keepWatching?: boolean;
  /** Shows how the instructions differ from earlier ones. Without it, changed instructions are sent whole. */
  changesSince?(earlier: string): string;
  /** Called when the session is ready, just before it is sent anything of this request. */
  onSending(): void | Promise<void>;
  /**
   * Adds the reply to the history. Returns the history's new length, whether it has all that the model said, and the size
   * of the context if the reply came with Cursor's count.
   */
  record(end: TurnEnd): { length: number; whole: boolean; countedTokens?: number };
}

/** What the model is told of its tools, with a digest by which to know it again. */
export interface Briefing extends ToolBriefing {
  digest: string;
}

/** No tool is `{ allowed: [] }`, and a named one `{ allowed: [name], required: true }`. */
export interface ToolChoice {
  /** The names of the tools that this reply may call. Unset, it may call any. */
  allowed?: string[];
  required?: boolean;
}

/** The truth of which a session is a cache. The engine only counts its entries, each of which is one or more messages. */
export interface History {
  readonly length: number;
  /** The entry that the next reply becomes, or joins. */
  readonly replyIndex: number;
  readonly hasReplies: boolean;
  readonly endsInResult: boolean;
  /** How many calls the user's last message has led to. */
  readonly callsSinceUser: number;
  /** A key for each of the host's passing notes. */
  readonly noteKeys: string[];
  /** The messages from the entry `start` on, with every note that is not among `knownNotes`. */
  from(start: number, knownNotes: readonly string[]): Message[];
  /** The calls in which the entry before `index` ends. */
  callsBefore(index: number): readonly HostCall[];
}

/** Where a reply goes. It can be made of the legs of several of Cursor's turns. */
export interface Recipient {
  /** Aborts when the reply is no longer wanted. If the reason is one of our errors, the turn ends in that. */
  readonly signal: AbortSignal;
  /** The reply so far. */
  readonly message: AssistantMessage;
  /** Whether Cursor has produced anything for it, even a thought or a draft. */
  readonly hasOutput: boolean;
  /** Whether the answer to this message has had its one correction, in an earlier reply. */
  readonly corrected?: boolean;
  /** Called with a notice if the request has to wait for a process. */
  readonly onWait?: (notice: string) => void;
  /** Takes events that come from no leg: notices, and what a released turn did. */
  announce(...events: TurnEvent[]): void | Promise<void>;
  /** Reads a leg, and returns how it ended. */
  follow(leg: Leg): Promise<TurnEnd>;
  /** The prompt for a model that has ended its turn on a call that came to nothing, if there is a better way. */
  steering?(): Part[] | undefined;
  /** Takes the latest answer if it keeps to the request's constraints, and else returns its fault. */
  accept(): string | undefined | Promise<string | undefined>;
}

/** A leg is a stretch of one of Cursor's turns, up to its end or to a batch of calls to our tools. */
export interface Leg {
  events: Turn;
  model: AppliedModel;
  /** The leg goes on from results, so its text follows what the model said before its calls. */
  resumed: boolean;
  /** Ends the leg early, for a recipient that has all the text that it wants. */
  cut(): void;
}
