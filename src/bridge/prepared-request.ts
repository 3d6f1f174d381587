import { isNote } from "../core/content.ts";
import { hexDigest } from "../core/digest.ts";
import type { HostTool, UserMessage } from "../core/message.ts";
import { CAPABILITIES, isSealed, type Policy } from "../cursor/session.ts";
import { digestOfLaunch, type Launch } from "../engine/launch.ts";
import { createBriefing, NO_BRIEFING } from "../engine/memory.ts";
import type { Briefing } from "../engine/request.ts";
import { fastDigest, HostHistory } from "./history.ts";
import type { ChatRequest, HostSetup } from "./request.ts";
import { everydayTools } from "./tool-roles.ts";

interface RequestDigests {
  /** The directory and the credentials. No conversation crosses from one scope to another. */
  scope: string;
  toolNames: string;
  /** Covers the whole request, so it is equal for one that is sent twice. */
  whole: string;
}

/** A request, with all that the bridge compares worked out once. */
export class PreparedRequest {
  readonly arrivedAt = performance.now();
  readonly history: HostHistory;
  readonly tools: HostTool[];
  readonly launch: Launch;
  readonly briefing: Briefing;
  readonly digests: RequestDigests;

  /** The part of the original history's `tail` that this reading of the request takes for passing notes. */
  readonly passingTail?: string[];
  readonly #readings = new Map<number, PreparedRequest>();

  constructor(readonly chat: ChatRequest) {
    const { kind, cwd, credentials, model, instructions, toolChoice, singleCall, stop, json, maxOutputTokens } = chat;
    const tools = kind === "turn" ? chat.tools : [];
    this.tools = tools;
    this.history = new HostHistory(chat.messages);
    const hostSetup = kind === "turn" ? chat : { ...chat, builtIns: undefined };
    this.launch = createHostLaunch(hostSetup, tools.length > 0 ? tools : undefined);
    const { policy } = this.launch;
    const { webSearch } = policy;
    const project = isSealed(policy) ? cwd : undefined;
    this.briefing =
      policy.fenced.length + tools.length === 0
        ? NO_BRIEFING
        : createBriefing({ fenced: policy.fenced, offered: tools, everyday: everydayTools(tools), project, webSearch });

    // The scope is stored, so it takes a hash that gives nothing of a key away.
    const scope = hexDigest(JSON.stringify([cwd, credentials, Boolean(chat.ephemeral)]));
    const setup = [scope, digestOfLaunch(this.launch), model, fastDigest(instructions), tools];
    const demands = [toolChoice, singleCall, stop, json && [json.schema], maxOutputTokens];
    const whole = fastDigest(JSON.stringify([setup, demands, this.history.digests, this.history.noteKeys]));
    this.digests = { scope, toolNames: fastDigest(tools.map(({ name }) => name).join("\n")), whole };
  }

  /** Whether the host may be asking in order to run a call, as it does to search the web or to review a command. */
  get servesCall(): boolean {
    return this.chat.kind === "aside" || this.chat.purpose !== undefined;
  }

  /** The same request, for a client whose last `count` messages, of the history's `tail`, are gone from its next. */
  withoutTail(count: number): PreparedRequest {
    const { chat, digests, arrivedAt, history } = this;
    return this.#readings.getOrInsertComputed(count, () => {
      const own = chat.messages.filter((message) => message.role === "user" && !message.content.every(isNote));
      const passing = own.slice(-count);
      const messages = chat.messages.map((message) =>
        passing.includes(message) ? toNote(message as UserMessage) : message,
      );
      const same = { digests, arrivedAt, passingTail: history.tail.slice(-count) };
      return Object.assign(new PreparedRequest({ ...chat, messages }), same);
    });
  }
}

function toNote({ content }: UserMessage): UserMessage {
  return { role: "user", content: content.map((part) => ({ ...part, note: true })) };
}

export function createHostLaunch(
  { cwd, credentials, model, builtIns, ephemeral, webSearch }: HostSetup,
  tools: Launch["tools"],
): Launch {
  const policy = { ...createPolicy(builtIns), ...(webSearch && { webSearch }) };
  return { cwd, credentials, model, ephemeral, tools, policy };
}

function createPolicy(builtIns: HostSetup["builtIns"]): Policy {
  if (!builtIns || isSealed(builtIns)) return { fenced: CAPABILITIES, approve: "none" };
  // In a host, `none` promises no command at all, not even one that the user's rules allow.
  return builtIns.approve === "none"
    ? { ...builtIns, fenced: [...new Set([...builtIns.fenced, "shell" as const])] }
    : builtIns;
}
