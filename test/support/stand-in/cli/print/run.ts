import { rmSync } from "node:fs";
import { join } from "node:path";
import type { ModelTurn } from "../../contract.ts";
import { apiKey } from "../account.ts";
import { Commands } from "../commands.ts";
import { History, SYSTEM_TOKENS } from "../history.ts";
import { Hooks } from "../hooks.ts";
import { exit, forever, output } from "../lifetime.ts";
import type { McpClient } from "../mcp-client.ts";
import { configuredServers, connectAll, isApproved, pluginServers } from "../mcp-servers.ts";
import type { Run } from "../run.ts";
import { TEARDOWN, Turn } from "../turn.ts";
import { doChores, readRules } from "../workspace.ts";
import { admit } from "./admission.ts";
import { PrintSurface } from "./surface.ts";

/** Only ACP is known to tell of these. */
const NO_SWITCHES = { switchMode: async () => {}, switchModel: async () => {}, switchTeam: async () => {} };

/** One turn without a client. It waits for the end of stdin even when the prompt is an argument. */
export async function runPrint(run: Run): Promise<void> {
  const { flags, quirks } = run;
  flags.force ??= flags.yolo;
  const { cwd, format, mode, model, allowedTools } = await admit(run);
  const piped = process.stdin.isTTY ? "" : await Bun.stdin.text();
  const prompt = run.words.join(" ") || piped;
  if (!prompt.trim()) await exit(1, "Error: No prompt provided for print mode");
  const images = await Promise.all((flags.image ?? []).map(readImage));
  const { sessionId, folder, history, rules } = await openChat(run, cwd);
  await Bun.sleep((quirks.delaysMs?.initialize ?? 0) + (quirks.delaysMs?.session ?? 0));
  doChores(run, cwd);
  const servers = await connectServers(run, cwd);
  const [hooks, commands] = [new Hooks(run, cwd), new Commands(run, cwd)];
  await hooks.fire("sessionStart");

  const deltas = Boolean(flags["stream-partial-output"]) && !quirks.noStreaming;
  const [events, awaitsSubagents] = [format === "stream-json", !flags["single-turn"]];
  const surface = new PrintSurface({ sessionId, events, deltas, allowedTools, awaitsSubagents });
  const apiKeySource = flags["api-key"] ? "flag" : apiKey(run) ? "env" : "login";
  void surface.emit({
    type: "system",
    subtype: "init",
    apiKeySource,
    cwd,
    model: quirks.introducesAs ?? model.introduction,
    permissionMode: "default",
  });
  void surface.emit({ type: "user", message: { role: "user", content: [{ type: "text", text: prompt }] } });
  if (flags["system-prompt"] || flags["exclude-workspace-context"]) {
    await exit(1, "RetriableError: [invalid_argument] Error");
  }

  const facts = { sessionId, cwd, mode, model: { id: model.id, options: {} }, prompt, images, rules };
  const setting = {
    facts,
    history,
    servers,
    surface,
    hooks,
    commands,
    blocksEdits: () => false,
    switches: NO_SWITCHES,
  };
  const ending = await new Turn(run, setting).play();
  if (ending.reason === "failed") await exit(1, ending.wording.join("").trim());
  if (ending.reason === "rejected") await exit(1, `Error: ${ending.error.message}`);
  history.describe(cwd, "A Conversation", rules);
  if (quirks.losesSessions) rmSync(folder, { recursive: true });
  surface.flush();
  if (ending.reason === "finished" && ending.teardown) await exit(1, TEARDOWN);
  if (!flags["single-turn"]) await awaitBackground(commands, surface, flags["background-shell-timeout"]?.at(-1));
  const result = JSON.stringify({ ...resultEvent(surface, history), session_id: sessionId });
  await output(`${format === "text" ? surface.answer : result}\n`);
  if (quirks.afterResult === "lingers") await forever();
  if (quirks.afterResult === "exits 1") await exit(1, "Error: The connection closed during shutdown");
}

async function awaitBackground(commands: Commands, surface: PrintSurface, seconds: string | undefined): Promise<void> {
  const timeoutMs = Number(seconds) * 1000;
  await Promise.race([Promise.all(commands.running), ...(seconds ? [Bun.sleep(timeoutMs)] : [])]);
  if (commands.running.size === 0) return;
  const counts = { aborted_count: commands.running.size, timeout_ms: timeoutMs };
  commands.killBackground();
  await surface.emit({ type: "system", subtype: "background_shell_timeout", ...counts });
}

async function readImage(path: string): Promise<ModelTurn["images"][number]> {
  const file = Bun.file(path);
  if (!(await file.exists())) await exit(1, `Error: Image not found: ${path}`);
  return { mimeType: file.type, data: (await file.bytes()).toBase64() };
}

/** Resuming an unknown id silently starts an empty chat under that id. */
async function openChat(run: Run, cwd: string) {
  const { flags, profile, quirks } = run;
  const [resumed, chosen] = [flags.resume?.at(-1), flags["new-session-id"]?.at(-1)];
  if (chosen && resumed) await exit(1, "Error: --new-session-id cannot be used with --resume");
  const sessionId = resumed ?? chosen ?? crypto.randomUUID();
  const folder = join(profile.configDir, "chats", Bun.MD5.hash(cwd, "hex"), sessionId);
  const history = new History(folder);
  if (chosen && history.meta()) await exit(1, `Error: Session ID "${chosen}" is already in use.`);
  if (!quirks.losesSessions) history.load();
  const rules = history.meta()?.rules ?? readRules(run, cwd);
  history.describe(cwd, "A Conversation", rules);
  return { sessionId, folder, history, rules };
}

function connectServers(run: Run, cwd: string): Promise<McpClient[]> {
  const approvesAll = run.flags["approve-mcps"] || run.flags.force;
  const servers = [...(run.quirks.ignoresMcp === "entirely" ? [] : pluginServers(run)), ...configuredServers(run, cwd)];
  return connectAll(servers.filter((server) => approvesAll || isApproved(run, cwd, server)));
}

/** Usage adds up every model call of the turn, and `inputTokens` leaves out what was cached. */
function resultEvent({ answer, modelCalls, requestId }: PrintSurface, history: History): object {
  const [inputTokens, outputTokens] = [history.tokens(), Math.ceil(answer.length / 4)];
  const cacheReadTokens = SYSTEM_TOKENS * modelCalls + inputTokens * (modelCalls - 1);
  const duration = Math.round(performance.now());
  return {
    type: "result",
    subtype: "success",
    duration_ms: duration,
    duration_api_ms: duration,
    is_error: false,
    result: answer,
    request_id: requestId,
    usage: { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens: 0, reasoningTokens: 0 },
  };
}
