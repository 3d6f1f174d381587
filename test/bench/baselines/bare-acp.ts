/** The shortest way to an ACP session and its tools: no profile, no checks and no recovery. */
import type { Env } from "../../../src/core/folders.ts";
import { readLines } from "../../../src/wire/lines.ts";
import type { Tool } from "../workload.ts";

interface Incoming {
  id?: number;
  method?: string;
  result?: { sessionId: string };
  params?: { update: { sessionUpdate: string; content: { text: string } }; arguments: { path: string } };
}

export interface Cli {
  path: string;
  workspace: string;
  env: Env;
}

export interface Toolbox {
  tools: Tool[];
  run(path: string): string | Promise<string>;
}

export class BareAcp implements AsyncDisposable {
  readonly #child: Bun.Subprocess<"pipe", "pipe", "inherit">;
  readonly #mcp: Bun.Server<undefined> | undefined;
  #sessionId: string | undefined;
  #reply = Promise.withResolvers<Incoming["result"]>();
  #onDeltas: (deltas: string[]) => void = () => {};

  static async open(cli: Cli, toolbox?: Toolbox): Promise<BareAcp> {
    const acp = new BareAcp(cli, toolbox);
    const mcpServers = acp.#mcp ? [{ type: "http", name: "host", url: acp.#mcp.url.href, headers: [] }] : [];
    await acp.#request("initialize", { protocolVersion: 1 });
    acp.#sessionId = (await acp.#request("session/new", { cwd: cli.workspace, mcpServers }))!.sessionId;
    return acp;
  }

  private constructor({ path, workspace, env }: Cli, toolbox: Toolbox | undefined) {
    // With --force, no call has to wait for a permission.
    this.#child = Bun.spawn([path, "--force", "acp"], { cwd: workspace, env, stdin: "pipe" });
    this.#mcp = toolbox && Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: (request) => mcp(request, toolbox) });
    void this.#listen();
  }

  /** `onDeltas` gets the deltas that were read together. It also resolves if the process ends. */
  async prompt(text: string, onDeltas: (deltas: string[]) => void): Promise<void> {
    this.#onDeltas = onDeltas;
    await this.#request("session/prompt", { sessionId: this.#sessionId, prompt: [{ type: "text", text }] });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#child.kill("SIGKILL");
    await this.#child.exited;
    void this.#mcp?.stop(true);
  }

  #request(method: string, params: object): Promise<Incoming["result"]> {
    this.#reply = Promise.withResolvers();
    void this.#child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })}\n`);
    void this.#child.stdin.flush();
    return this.#reply.promise;
  }

  async #listen(): Promise<void> {
    for await (const lines of readLines(this.#child.stdout)) {
      const deltas: string[] = [];
      for (const line of lines) {
        const { method, params, result } = JSON.parse(line) as Incoming;
        if (!method) this.#reply.resolve(result);
        else if (params?.update.sessionUpdate === "agent_message_chunk") deltas.push(params.update.content.text);
      }
      if (deltas.length > 0) this.#onDeltas(deltas);
    }
    this.#reply.resolve(undefined);
  }
}

async function mcp(request: Request, toolbox: Toolbox): Promise<Response> {
  const { id, method, params } = request.method === "POST" ? ((await request.json()) as Incoming) : {};
  if (id === undefined) return new Response(null, { status: 202 });
  const reply = (result: object): Response => Response.json({ jsonrpc: "2.0", id, result });
  if (method === "initialize") return reply({ capabilities: { tools: {} } });
  if (method === "tools/call") {
    return reply({ content: [{ type: "text", text: await toolbox.run(params!.arguments.path) }] });
  }
  return reply({ tools: toolbox.tools.map(({ parameters, ...tool }) => ({ ...tool, inputSchema: parameters })) });
}
