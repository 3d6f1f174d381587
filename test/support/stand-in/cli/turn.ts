import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Actions, ContextEntry, ModelTurn, ToolResult } from "../contract.ts";
import { type Action, extend, TURN_OVER, type TurnFacts, unlessAborted } from "../link.ts";
import { RpcError } from "../rpc.ts";
import { apiKey } from "./account.ts";
import type { Call, Outcome } from "./calls.ts";
import type { History, Step } from "./history.ts";
import { exit, output } from "./lifetime.ts";
import type { McpClient } from "./mcp-client.ts";
import { judge, slipsThrough } from "./permissions.ts";
import type { Run } from "./run.ts";
import type { Surface } from "./surface.ts";
import { perform } from "./tools.ts";

export interface Setting extends Pick<TurnFacts, "sessionId" | "cwd" | "mode" | "model" | "prompt" | "images"> {
  history: History;
  servers: McpClient[];
  surface: Surface;
  blocksEdits: boolean;
}

export type Ending = { reason: "finished" | "cancelled" } | { reason: "failed"; wording: string[] };

const FLOOD_BATCH_BYTES = 64 * 1024;

/** Hands one prompt to the model and carries out what it does. */
export class Turn {
  readonly #id = crypto.randomUUID();
  readonly #over = new AbortController();
  readonly #ending = Promise.withResolvers<Ending>();
  readonly #steps: Step[] = [];
  #tools: ModelTurn["tools"] = [];

  constructor(
    private readonly run: Run,
    private readonly setting: Setting,
  ) {}

  async play(): Promise<Ending> {
    this.#perform().then(
      () => this.#end({ reason: "finished" }),
      (error: Error) => this.#end({ reason: "failed", wording: [`Error: ${error.message}`] }),
    );
    const ending = await this.#ending.promise;
    await this.run.director.end(this.#id, ending.reason === "cancelled");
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
    if (kept) this.setting.history.add(this.#steps);
    this.#ending.resolve(ending);
  }

  async #perform(): Promise<void> {
    const { history, servers, surface, blocksEdits: _, ...known } = this.setting;
    const prompt: ContextEntry = { role: "user", text: known.prompt, images: known.images };
    const { signal } = this.#over;
    if (this.run.quirks.failsLaterPrompts && history.context().length > 0) throw new Error("[internal] Error");
    this.#steps.push(prompt);
    const listed = this.run.quirks.ignoresMcp ? [] : await Promise.all(servers.map((server) => server.tools()));
    this.#tools = surface.offers("mcp") ? listed.flat() : [];
    signal.throwIfAborted();
    const facts = { ...known, pid: process.pid, apiKey: apiKey(this.run), tools: this.#tools };
    const actions = this.#actions(surface, false);
    await this.run.director.play({ id: this.#id, facts, history: history.context(), prompt, actions, signal });
  }

  #actions(surface: Surface, inSubagent: boolean): Actions {
    const { signal } = this.#over;
    const { cwd } = this.setting;
    // What a subagent does stays out of its parent's context.
    const learn = (step: Step) => (inSubagent ? undefined : this.#learn(step));
    const use = (call: Call) => this.#use(call, surface, inSubagent, learn);
    const say = async (chunks: string[]) => {
      if (chunks.length > 0) learn({ role: "assistant", text: chunks.join("") });
      await Promise.all(chunks.map((chunk) => surface.say(chunk, 1)));
    };
    const actions: Omit<Actions, "stall"> = {
      say: (...chunks) => say(chunks),
      think: async (...chunks) => void (await Promise.all(chunks.map((chunk) => surface.think(chunk)))),
      flood: (count, chunk) => this.#flood(surface, count, chunk, learn),
      mcp: async (name, args) => {
        const server = this.#tools.find((tool) => tool.name === name)?.server;
        return server ? use({ tool: "mcp", server, name, args: args ?? {} }) : missing(name);
      },
      read: (path) => use({ tool: "read", path: resolve(cwd, path) }),
      write: (path, content) => use({ tool: "write", path: resolve(cwd, path), content }),
      edit: (path, oldText, newText) => use({ tool: "edit", path: resolve(cwd, path), oldText, newText }),
      delete: (path) => use({ tool: "delete", path: resolve(cwd, path) }),
      ls: (path) => use({ tool: "ls", path: resolve(cwd, path) }),
      shell: (command) => use({ tool: "shell", command }),
      grep: (pattern) => use({ tool: "grep", pattern, path: cwd }),
      glob: (pattern) => use({ tool: "glob", pattern, path: cwd }),
      fetch: (url) => use({ tool: "fetch", url }),
      search: (term) => use({ tool: "search", term }),
      todos: async (todos, merge) => (surface.offers("todos") ? surface.todos(todos, merge ?? false) : undefined),
      plan: async (plan) => (surface.offers("plan") ? surface.plan(plan) : { outcome: "cancelled" }),
      ask: async (questions) => (surface.offers("ask") ? surface.ask(questions) : { outcome: "skipped" }),
      subagent: (task, run) => this.#delegate(surface, task, run),
      request: (method, params) => surface.request(method, params),
      fail: async (...wording) => this.#end({ reason: "failed", wording }),
      crash: (exitCode, stderr) => exit(exitCode ?? 1, stderr),
      raw: output,
    };
    const guarded = Object.entries(actions).map(([name, action]) => [
      name,
      (...args: unknown[]) => unlessAborted(signal, () => (action as Action)(...args)),
    ]);
    // A timer, since a print run that waits for nothing else would end.
    const stall = (): Promise<void> => sleep(2 ** 31 - 1, undefined, { signal }).catch(() => {});
    return { ...(Object.fromEntries(guarded) as Actions), fail: actions.fail, stall };
  }

  #learn(step: Step): void {
    const { shown: _, ...entry } = step;
    extend(this.#steps, step);
    this.run.director.learn(this.#id, entry);
  }

  async #flood(surface: Surface, count: number, chunk: string, learn: (step: Step) => void): Promise<void> {
    const batch = Math.ceil(FLOOD_BATCH_BYTES / (chunk.length + 200));
    for (let left = count; left > 0; left -= batch) {
      await surface.say(chunk, Math.min(left, batch));
      // A fast reader never makes a write wait, and a cancel must still get its turn.
      await new Promise(setImmediate);
      this.#over.signal.throwIfAborted();
    }
    learn({ role: "assistant", text: chunk.repeat(count) });
  }

  async #delegate(surface: Surface, task: string, run: (child: Actions) => unknown): Promise<void> {
    const { ignoresFence } = this.run.quirks;
    if (!surface.offers("subagent") && !(ignoresFence === true || (ignoresFence || []).includes("subagent"))) return;
    await surface.subagent(task, async (child) => {
      await run(this.#actions(child, true));
      this.#over.signal.throwIfAborted();
    });
  }

  /** A call that is still open when the turn ends never gets a final update. */
  async #use(call: Call, surface: Surface, inSubagent: boolean, learn: (step: Step) => void): Promise<ToolResult> {
    const { run, setting } = this;
    const { signal } = this.#over;
    const unfenced = slipsThrough(run, setting.cwd, call, inSubagent);
    if (!unfenced && !surface.offers(call.tool)) return missing(call.tool);
    const blocked = setting.blocksEdits && ["write", "edit", "delete"].includes(call.tool);
    const verdict = unfenced ? "run" : blocked ? "deny" : judge(run, setting.cwd, call);
    const shown = surface.announce(call);
    const allowed = await (verdict === "ask" ? shown.askPermission() : verdict === "run");
    signal.throwIfAborted();
    const place = { run, cwd: setting.cwd, servers: setting.servers, signal, showsImages: surface.showsImages };
    const outcome = allowed ? await perform(call, place) : refusal(call, verdict === "deny");
    signal.throwIfAborted();
    const result = { ok: outcome.status === "ran" && !outcome.mcp?.isError, text: outcome.text };
    const { tool, ...fields } = call;
    const [name, args] = call.tool === "mcp" ? [call.name, call.args] : [tool, fields];
    learn({ role: "tool", name, arguments: args, result, shown: { call, outcome } });
    await shown.complete(outcome);
    return result;
  }
}

function missing(tool: string): ToolResult {
  return { ok: false, text: `Tool not found: ${tool}` };
}

function refusal(call: Call, denied: boolean): Outcome {
  if (denied) return { status: "denied", text: "Permission denied: blocked by permissions configuration" };
  const text = call.tool === "mcp" ? `User rejected MCP: ${call.server}-${call.name}` : "Rejected by the user";
  return { status: "rejected", text };
}
