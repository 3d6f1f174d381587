import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Actions, ContextEntry, ModelTurn, Teardown, ToolResult } from "../contract.ts";
import { type Action, extend, TURN_OVER, type TurnFacts, unlessAborted } from "../link.ts";
import { RpcError } from "../rpc.ts";
import { apiKey } from "./account.ts";
import type { Call, Outcome } from "./calls.ts";
import type { Commands } from "./commands.ts";
import type { History, Step } from "./history.ts";
import type { Hooks } from "./hooks.ts";
import { exit, output } from "./lifetime.ts";
import { timeOutCalls } from "./mcp-client.ts";
import type { McpClient } from "./mcp-client.ts";
import { judge, slipsThrough } from "./permissions.ts";
import type { Run } from "./run.ts";
import type { ShownCall, Surface } from "./surface.ts";
import { perform, spilled } from "./tools.ts";
import { attachedBy } from "./workspace.ts";

export interface Setting {
  facts: Pick<TurnFacts, "sessionId" | "cwd" | "mode" | "model" | "prompt" | "images" | "rules">;
  history: History;
  servers: McpClient[];
  surface: Surface;
  hooks: Hooks;
  commands: Commands;
  blocksEdits(): boolean;
  /** What changes without the client's doing. */
  switches: Pick<Actions, "switchMode" | "switchModel" | "switchTeam">;
}

export type Ending =
  | { reason: "finished"; stopReason?: string; teardown?: Teardown }
  | { reason: "cancelled" }
  | { reason: "failed"; wording: string[] }
  | { reason: "rejected"; error: RpcError };

/** The model, or one of its subagents. */
interface Actor {
  surface: Surface;
  isSubagent: boolean;
  signal: AbortSignal;
}

export const TEARDOWN = "RetriableError: WritableIterable is closed";
const STUCK = "Error: RetriableError: Agent turn stopped after repeated resume attempts made no progress";
const TOO_LONG = "Error: NonRetriableError: [invalid_argument] Input token limit exceeded";
const FLOOD_BATCH_BYTES = 64 * 1024;
const INLINE_LOOK_UP_BYTES = 12_000;

/** Hands one prompt to the model and carries out what it does. */
export class Turn {
  readonly #id = crypto.randomUUID();
  readonly #over = new AbortController();
  readonly #ending = Promise.withResolvers<Ending>();
  readonly #steps: Step[] = [];
  readonly #backgroundSubagents: Promise<void>[] = [];
  #tools: ModelTurn["tools"] = [];

  constructor(
    private readonly run: Run,
    private readonly setting: Setting,
  ) {}

  async play(): Promise<Ending> {
    this.#perform().then(
      () => this.#end({ reason: "finished", teardown: this.run.quirks.tearsDown }),
      (error: Error) => this.#end({ reason: "failed", wording: [`Error: ${error.message}`] }),
    );
    const ending = await this.#ending.promise;
    await this.run.director.end(this.#id, ending.reason === "cancelled");
    await this.setting.hooks.fire("stop");
    return ending;
  }

  cancel(): void {
    this.#end({ reason: "cancelled" });
  }

  /** A turn that did not finish is forgotten, its prompt included. */
  #end(ending: Ending): void {
    if (this.#over.signal.aborted) return;
    this.#over.abort(new RpcError(TURN_OVER, "The turn is over"));
    const kept = ending.reason === "cancelled" ? this.run.quirks.remembersCancelledTurns : ending.reason === "finished";
    if (kept) this.#checkpoint();
    if (kept) this.setting.history.add(this.#steps);
    this.#ending.resolve(ending);
  }

  #checkpoint(): void {
    const { history } = this.setting;
    const { storesContextSize } = this.run.quirks;
    if (storesContextSize) history.checkpoint(storesContextSize.ownTokens + history.tokens(this.#steps));
  }

  async #perform(): Promise<void> {
    const { facts, history, surface, hooks } = this.setting;
    const { failsLaterPrompts, maxPromptBytes } = this.run.quirks;
    const prompt: ContextEntry = { role: "user", text: facts.prompt, images: facts.images };
    const { signal } = this.#over;
    if (failsLaterPrompts && history.context().length > 0) {
      return this.#end({ reason: "failed", wording: [failsLaterPrompts === true ? STUCK : failsLaterPrompts] });
    }
    if (maxPromptBytes && Buffer.byteLength(facts.prompt) > maxPromptBytes) {
      return this.#end({ reason: "failed", wording: [TOO_LONG] });
    }
    this.#steps.push(prompt);
    await hooks.fire("beforeSubmitPrompt", { prompt: facts.prompt });
    await this.#listTools(false);
    signal.throwIfAborted();
    const actions = this.#actions({ surface, isSubagent: false, signal });
    await this.run.director.play({
      id: this.#id,
      facts: this.#facts(),
      history: history.context(),
      prompt,
      actions,
      signal,
    });
    await Promise.all(this.#backgroundSubagents);
  }

  #facts(): TurnFacts {
    const { facts, servers } = this.setting;
    const { authInfo, maxMode = false } = this.run.profile.config();
    const instructions = servers.flatMap(({ name, instructions }) =>
      instructions ? [[name, instructions] as const] : [],
    );
    return {
      ...facts,
      pid: process.pid,
      apiKey: apiKey(this.run),
      teamId: authInfo?.activeTeamId,
      maxMode,
      tools: this.#tools,
      serverInstructions: Object.fromEntries(instructions),
      attached: attachedBy(facts.prompt, facts.cwd),
    };
  }

  async #listTools(afresh: boolean): Promise<void> {
    const { servers, surface } = this.setting;
    const { ignoresMcp, strictToolLists } = this.run.quirks;
    const lists = ignoresMcp ? [] : await Promise.all(servers.map((server) => server.tools(afresh)));
    const usable = lists.filter((tools) => !strictToolLists || tools.every(isValid));
    this.#tools = surface.offers("mcp") ? usable.flat() : [];
  }

  /** A tool that seems to be missing has the servers asked again. */
  async #findTool(name: string): Promise<ModelTurn["tools"][number] | undefined> {
    const listed = () => this.#tools.find((tool) => tool.name === name);
    if (!listed()) await this.#listTools(true);
    return listed();
  }

  #actions(actor: Actor): Actions {
    const { surface, signal } = actor;
    const { facts, switches } = this.setting;
    const at = (path?: string) => resolve(facts.cwd, path ?? "");
    const use = (call: Call) => this.#use(call, actor);
    const endings: Pick<Actions, "fail" | "tearDown" | "stop" | "reject"> = {
      fail: async (...wording) => this.#end({ reason: "failed", wording }),
      tearDown: async (form) => this.#end({ reason: "finished", teardown: form ?? "text" }),
      stop: async (stopReason) => this.#end({ reason: "finished", stopReason }),
      reject: async (code, message, data) =>
        this.#end({ reason: "rejected", error: new RpcError(code, message, data) }),
    };
    const actions: Omit<Actions, "stall" | keyof typeof endings> = {
      ...switches,
      say: async (...chunks) => {
        if (chunks.length > 0) this.#learn(actor, { role: "assistant", text: chunks.join("") });
        await Promise.all(chunks.map((chunk) => surface.say(chunk, 1)));
      },
      think: async (...chunks) => void (await Promise.all(chunks.map((chunk) => surface.think(chunk)))),
      flood: (count, chunk) => this.#flood(actor, count, chunk),
      mcp: async (name, args) => {
        const tool = this.#tools.find((tool) => tool.name === name) ?? (await this.#findTool(name));
        return tool ? use({ tool: "mcp", server: tool.server, name, args: args ?? {} }) : missing(name);
      },
      lookUp: (name) => this.#lookUp(name),
      read: (path) => use({ tool: "read", path: at(path) }),
      write: (path, content) => use({ tool: "write", path: at(path), content }),
      edit: (path, oldText, newText) => use({ tool: "edit", path: at(path), oldText, newText }),
      patch: (files) =>
        use({ tool: "patch", files: Object.entries(files).map(([path, content]) => ({ path: at(path), content })) }),
      delete: (path) => use({ tool: "delete", path: at(path) }),
      ls: (path) => use({ tool: "ls", path: at(path) }),
      lints: (...paths) => use({ tool: "lints", paths: paths.map(at) }),
      shell: (command) => use({ tool: "shell", command }),
      background: (command) => use({ tool: "shell", command, background: true }),
      watch: (reason, pattern) => use({ tool: "watch", reason, pattern }),
      grep: (pattern, path) => use({ tool: "grep", pattern, path: at(path), aimed: Boolean(path) }),
      glob: (pattern, path) => use({ tool: "glob", pattern, path: at(path), aimed: Boolean(path) }),
      fetch: (url) => use({ tool: "fetch", url }),
      search: (term) => use({ tool: "search", term }),
      generateImage: (description, path) => use({ tool: "image", description, path: at(path) }),
      todos: async (todos, merge) => (surface.offers("todos") ? surface.todos(todos, merge ?? false) : undefined),
      plan: async (plan) => (surface.offers("plan") ? surface.plan(plan) : { outcome: "cancelled" }),
      ask: async (questions) => (surface.offers("ask") ? surface.ask(questions) : { outcome: "skipped" }),
      subagent: (task, run, options) => this.#delegate(actor, task, run, options?.background ?? false),
      loadBuiltIn: () => surface.loadBuiltIn(),
      show: (block) => surface.show(block),
      update: (update) => surface.update(update),
      request: (method, params) => surface.request(method, params),
      crash: (exitCode, stderr) => exit(exitCode ?? 1, stderr),
      raw: output,
      timeOutCalls: async () => timeOutCalls(),
    };
    const guarded = Object.entries(actions).map(([name, action]) => [
      name,
      (...args: unknown[]) => unlessAborted(signal, () => (action as Action)(...args)),
    ]);
    // A timer, since a print run that waits for nothing else would end.
    const stall = (): Promise<void> => sleep(2 ** 31 - 1, undefined, { signal }).catch(() => {});
    return { ...(Object.fromEntries(guarded) as Actions), ...endings, stall };
  }

  /** What a subagent does stays out of its parent's context. */
  #learn({ isSubagent }: Actor, step: Step): void {
    if (isSubagent) return;
    const { shown: _, ...entry } = step;
    extend(this.#steps, step);
    this.run.director.learn(this.#id, entry);
  }

  async #flood(actor: Actor, count: number, chunk: string): Promise<void> {
    const batch = Math.ceil(FLOOD_BATCH_BYTES / (chunk.length + 200));
    for (let left = count; left > 0; left -= batch) {
      await actor.surface.say(chunk, Math.min(left, batch));
      // A fast reader never makes a write wait, and a cancel must still get its turn.
      await new Promise(setImmediate);
      actor.signal.throwIfAborted();
    }
    this.#learn(actor, { role: "assistant", text: chunk.repeat(count) });
  }

  async #lookUp(name: string): Promise<ToolResult> {
    const tool = await this.#findTool(name);
    if (!tool) return missing(name);
    const limit = this.run.quirks.filesLargeLookUps ? INLINE_LOOK_UP_BYTES : Infinity;
    return { ok: true, text: spilled(this.run, this.setting.facts.cwd, JSON.stringify(tool), limit) };
  }

  /** A background subagent that the turn does not wait for works on after it, and no cancel reaches it. */
  async #delegate(parent: Actor, task: string, run: (child: Actions) => unknown, background: boolean): Promise<void> {
    const { ignoresFence } = this.run.quirks;
    const { surface } = parent;
    if (!surface.offers("subagent") && !(ignoresFence === true || (ignoresFence || []).includes("subagent"))) return;
    const signal = background && !surface.awaitsSubagents ? new AbortController().signal : parent.signal;
    const work = async (child: Surface) => {
      await run(this.#actions({ surface: child, isSubagent: true, signal }));
      signal.throwIfAborted();
    };
    const ended = surface.subagent(task, work, background);
    if (!background) return ended;
    // Its parent goes on, whatever becomes of it.
    const settled = ended.catch(() => {});
    if (surface.awaitsSubagents) this.#backgroundSubagents.push(settled);
  }

  /** A call that is still open when the turn ends never gets a final update. */
  async #use(call: Call, actor: Actor): Promise<ToolResult> {
    const { run } = this;
    const { facts, servers, commands, hooks } = this.setting;
    const { surface, signal } = actor;
    const unfenced = slipsThrough(run, facts.cwd, call, actor.isSubagent);
    if (!unfenced && !surface.offers(call.tool)) return missing(call.tool);
    this.#checkpoint();
    const shown = surface.announce(call);
    const refusal = unfenced ? undefined : await this.#refusalOf(call, shown);
    signal.throwIfAborted();
    const place = { run, cwd: facts.cwd, servers, commands, signal, unfenced, surface };
    const outcome = refusal ?? (await perform(call, place));
    for (const { path } of outcome.changes ?? []) await hooks.fire("afterFileEdit", { file_path: path });
    signal.throwIfAborted();
    const { status, mcp, text, images } = outcome;
    const result = { ok: status === "ran" && !mcp?.isError, text, ...(images?.length && { images }) };
    const { tool, ...fields } = call;
    const [name, args] = call.tool === "mcp" ? [call.name, call.args] : [tool, fields];
    this.#learn(actor, { role: "tool", name, arguments: args, result, shown: { call, outcome } });
    await shown.complete(outcome);
    return result;
  }

  async #refusalOf(call: Call, shown: ShownCall): Promise<Outcome | undefined> {
    const { setting } = this;
    const reason = await setting.hooks.before(call);
    if (reason) return { status: "rejected", text: reason, reason };
    const blocked = setting.blocksEdits() && ["write", "edit", "patch", "delete"].includes(call.tool);
    const verdict = blocked ? "deny" : judge(this.run, setting.facts.cwd, call);
    if (verdict === "deny")
      return { status: "denied", text: "Permission denied: blocked by permissions configuration" };
    if (verdict === "run" || (await shown.askPermission())) return undefined;
    const text = call.tool === "mcp" ? `User rejected MCP: ${call.server}-${call.name}` : "Rejected by the user";
    return { status: "rejected", text };
  }
}

function missing(tool: string): ToolResult {
  return { ok: false, text: `Tool not found: ${tool}` };
}

function isValid({ name, inputSchema }: ModelTurn["tools"][number]): boolean {
  const { type, required = [] } = inputSchema as { type?: unknown; required?: unknown };
  const names = Array.isArray(required) && required.every((it) => typeof it === "string");
  return /^[\w.-]{1,128}$/.test(name) && type === "object" && names;
}
