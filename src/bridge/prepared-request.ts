import { hexDigest } from "../core/digest.ts";
import type { HostTool } from "../core/message.ts";
import type { ToolBriefing } from "../cursor/prompts.ts";
import { CAPABILITIES, isSealed, type Policy } from "../cursor/session.ts";
import { digestOfLaunch, type Launch } from "../engine/launch-key.ts";
import type { CallRules } from "../engine/tool-loop.ts";
import { digest, History } from "./history.ts";
import type { ChatRequest, HostSetup } from "./request.ts";
import { everydayTools } from "./tool-roles.ts";

export interface RequestDigests {
  /** The directory and the credentials. No conversation crosses from one scope to another. */
  scope: string;
  launch: string;
  model: string;
  toolNames: string;
  briefing: string;
  /** Everything: equal for a request that is sent twice. */
  whole: string;
}

/** A request, with all that the bridge compares worked out once. */
export class PreparedRequest {
  readonly arrivedAt = performance.now();
  readonly history: History;
  readonly tools: HostTool[];
  readonly launch: Launch;
  readonly briefing: ToolBriefing;
  readonly callRules: CallRules;
  readonly digests: RequestDigests;

  constructor(readonly chat: ChatRequest) {
    const { kind, cwd, credentials, model, instructions, toolChoice, singleCall, stop, json } = chat;
    const tools = (this.tools = kind === "turn" ? chat.tools : []);
    this.history = new History(chat.messages);
    this.launch = launchOf(
      kind === "turn" ? chat : { ...chat, builtIns: undefined },
      tools.length > 0 ? tools : undefined,
    );
    this.callRules = { allowed: toolChoice?.allowed, single: singleCall };
    const { policy } = this.launch;
    this.briefing = {
      fenced: policy.fenced,
      offered: tools,
      everyday: everydayTools(tools),
      project: isSealed(policy) ? cwd : undefined,
    };

    const parts = {
      // The scope is stored, so it takes a hash that gives nothing of a key away.
      scope: hexDigest(JSON.stringify([cwd, credentials, Boolean(chat.ephemeral)])),
      launch: digestOfLaunch(this.launch),
      model: digest(JSON.stringify(model)),
      toolNames: digest(tools.map(({ name }) => name).join("\n")),
      briefing: digestOfBriefing(this.briefing),
    };
    const rest = [digest(instructions), tools, toolChoice, singleCall, stop, json && [json.schema]];
    const said = [this.history.digests, this.history.notes.map(({ key }) => key)];
    this.digests = { ...parts, whole: digest(JSON.stringify([parts, rest, said])) };
  }
}

export function launchOf({ cwd, credentials, model, builtIns, ephemeral }: HostSetup, tools: Launch["tools"]): Launch {
  return { cwd, credentials, model, ephemeral, tools, policy: policyOf(builtIns) };
}

export function digestOfBriefing({ fenced, offered, everyday }: ToolBriefing): string {
  return digest(JSON.stringify([fenced, offered.map(({ name }) => name), everyday]));
}

function policyOf(builtIns: HostSetup["builtIns"]): Policy {
  if (!builtIns || isSealed(builtIns)) return { fenced: CAPABILITIES, approve: "none" };
  // In a host, `none` promises no command at all, not even one that the user's rules allow.
  return builtIns.approve === "none"
    ? { ...builtIns, fenced: [...new Set([...builtIns.fenced, "shell" as const])] }
    : builtIns;
}
