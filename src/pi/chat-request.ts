/** Turns what Pi asks for into what the bridge is asked, under the user's settings. */
import type { ChatRequest, HostSetup } from "../bridge/request.ts";
import { shareTools } from "../bridge/tool-roles.ts";
import type { HostTool, ToolRole } from "../core/message.ts";
import type { Settings } from "../core/settings.ts";
import type { PiConversation } from "./context.ts";
import type { PiSetup, PiTurnRequest } from "./protocol.ts";

const ROLES = new Map<string, ToolRole>([
  ["bash", "shell"],
  ["powershell", "shell"],
  ["read", "read"],
  ["edit", "edit"],
  ["write", "write"],
  ["grep", "grep"],
  ["find", "glob"],
  ["ls", "ls"],
  // Pi has no subagents of its own. These are the tools of its example extension, and of pi-subagents.
  ["subagent", "task"],
  ["Agent", "task"],
  ["get_subagent_result", "task"],
]);

/** Pi's own tools that `approve: none` withholds. A script in `codemode` can call any of the others. */
const COMMANDS_AND_EDITS = ["bash", "powershell", "edit", "write", "codemode"];

export function toChatRequest(request: PiTurnRequest, conversation: PiConversation, settings: Settings): ChatRequest {
  const { session, toolChoice } = request;
  const { instructions, messages, tools } = conversation;
  return {
    ...toHostSetup(request, tools, settings),
    kind: request.summary ? "summary" : session || tools.length > 0 ? "turn" : "aside",
    hostSession: session,
    instructions,
    messages,
    toolChoice: toolChoice === "none" ? { allowed: [] } : undefined,
  };
}

/** Decides who runs which of Pi's `active` tools. */
export function toHostSetup(
  {
    cwd,
    model,
    effort,
    apiKey,
    env,
    ephemeral,
    noMcp,
    notReadOnly = [],
    toolChoice,
  }: PiSetup & Pick<PiTurnRequest, "toolChoice">,
  active: HostTool[],
  { tools: runner = "host", approve }: Settings,
): HostSetup & { tools: HostTool[] } {
  const credentials = { apiKey: apiKey ?? env?.CURSOR_API_KEY, authToken: env?.CURSOR_AUTH_TOKEN, env };
  const setup = { host: "pi", cwd, credentials, model: { id: model, effort }, ephemeral };
  const withheld = new Set(approve === "none" ? [...COMMANDS_AND_EDITS, ...notReadOnly] : []);
  const tools = active
    .filter(({ name }) => !withheld.has(name))
    .map((tool) => ({ ...tool, role: ROLES.get(tool.name) }));
  // A tool choice binds only Pi's tools, so Cursor's own are fenced for it.
  if (runner === "host" || tools.length === 0 || toolChoice === "none") return { ...setup, tools };
  const { fenced, tools: kept } = shareTools(tools);
  return { ...setup, tools: kept, builtIns: { fenced, approve, userServers: noMcp ? false : undefined } };
}
