import type { HostTool, ToolMessage } from "../core/message.ts";
import type { ToolBriefing } from "../cursor/prompts.ts";
import { CAPABILITIES } from "../cursor/session.ts";
import { digestOfLaunch, type Launch } from "../engine/launch-key.ts";
import { digest, History } from "./history.ts";
import type { ChatRequest } from "./request.ts";
import { everydayTools } from "./tool-roles.ts";
import { CURSOR_PROMPT_TOKENS, tokensOfText } from "./usage.ts";

/** A request, with all that the bridge compares worked out once. */
export class PreparedRequest {
  readonly arrivedAt = performance.now();
  readonly history: History;
  readonly tools: HostTool[];
  readonly launch: Launch;
  readonly digests: {
    /** The directory and the credentials. Nothing is shared across scopes. */
    scope: string;
    launch: string;
    model: string;
    instructions: string;
    tools: string;
    toolNames: string;
    briefing: string;
    /** Everything: equal for a request that is sent twice. */
    whole: string;
  };
  /** The size of the context without the history. */
  readonly fixedTokens: number;

  constructor(readonly chat: ChatRequest) {
    const { kind, cwd, credentials, model, instructions } = chat;
    const builtIns = kind === "turn" ? chat.builtIns : undefined;
    this.history = new History(chat.messages);
    this.tools = kind === "turn" ? chat.tools : [];
    const policy = builtIns ?? { fenced: CAPABILITIES, approve: "none" };
    this.launch = { cwd, credentials, model, policy, tools: this.tools.length > 0 ? this.tools : undefined };

    const toolList = JSON.stringify(this.tools);
    // The scope is stored, so it takes a hash that gives nothing of a key away.
    const scope = Bun.SHA256.hash(JSON.stringify([cwd, credentials?.apiKey, credentials?.authToken]), "hex");
    const parts = {
      scope,
      launch: digestOfLaunch(this.launch),
      model: digest(JSON.stringify(model)),
      instructions: digest(instructions),
      tools: digest(toolList),
      toolNames: digest(this.tools.map(({ name }) => name).join("\n")),
      briefing: digestOfBriefing(this.briefing),
    };
    this.digests = { ...parts, whole: digest([...Object.values(parts), ...this.history.digests].join()) };
    this.fixedTokens = CURSOR_PROMPT_TOKENS + tokensOfText(instructions) + tokensOfText(toolList);
  }

  get briefing(): ToolBriefing {
    return { fenced: this.launch.policy.fenced, offered: this.tools, everyday: everydayTools(this.tools) };
  }

  /** The messages from `start` on, if all of them are tool results. */
  resultsFrom(start: number): ToolMessage[] | undefined {
    const rest = this.history.messages.slice(start);
    return rest.every((message) => message.role === "tool") ? rest : undefined;
  }
}

export function digestOfBriefing({ fenced, offered, everyday }: ToolBriefing): string {
  return digest(JSON.stringify([fenced, offered.map(({ name }) => name), everyday.map((tool) => tool.parameters)]));
}
