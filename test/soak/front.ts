/** The two ways into the bridge, each as a compiled cursorx with a host in front of it. */
import type { Subprocess } from "bun";
import { Chat, EVERYDAY_TOOLS, tool } from "../support/openai-host.ts";
import { PI_TOOLS, piTool, ShimClient, ShimSession } from "../support/pi-shim-client.ts";
import { type ProxyProcess, proxyProcess } from "../support/proxy-process.ts";
import type { StandIn } from "../support/stand-in/stand-in.ts";

/** No built-in does its job, so both hosts offer it. */
export const TOOL = "probe";

export interface Hooks {
  signal: AbortSignal;
  /** Nothing more is read until it resolves. */
  onText: () => Promise<void>;
  runTool: (input: Record<string, unknown>) => Promise<string>;
}

/** Runs one conversation up to the model's next answer, and returns all that was said. Without a prompt, it retries. */
export type Converse = (prompt: string | undefined, hooks: Hooks) => Promise<string>;

export interface Front {
  /** Starts cursorx. Conversations carry on with the one that was started last. */
  start(cli: StandIn): Promise<Subprocess>;
  newConversation(number: number): Converse;
  sendGarbage(garbage: string): Promise<void>;
}

export class ProxyFront implements Front {
  #proxy!: ProxyProcess;
  readonly address = { url: "", token: "" };

  async start({ env, workspace }: StandIn): Promise<Subprocess> {
    this.#proxy = await proxyProcess(env, workspace);
    Object.assign(this.address, { url: new URL(this.#proxy.baseURL).origin, token: this.#proxy.token });
    return this.#proxy.child;
  }

  newConversation(number: number): Converse {
    // A connection that the client keeps open would count among the proxy's descriptors.
    const headers = { connection: "close", ...(number % 2 === 0 && { "x-opencode-session-id": `soak-${number}` }) };
    const chat = new Chat(this.address, { headers, tools: [...EVERYDAY_TOOLS, tool(TOOL, "call", "stamp")] });
    return async (prompt, { signal, onText, runTool }) => {
      if (prompt) chat.messages.push({ role: "user", content: prompt });
      for (let said = ""; ;) {
        this.#checkRunning();
        const { text, calls } = await chat.next([], { signal, onText });
        // The client takes an abort for the end of the stream.
        if (signal.aborted) chat.messages.pop();
        signal.throwIfAborted();
        said += text;
        if (calls.length === 0) return said;
        for (const { id, arguments: input } of calls) {
          chat.messages.push({ role: "tool", tool_call_id: id, content: await runTool(input) });
        }
      }
    };
  }

  async sendGarbage(body: string): Promise<void> {
    this.#checkRunning();
    const headers = { authorization: `Bearer ${this.address.token}`, connection: "close" };
    const response = await fetch(`${this.#proxy.baseURL}/chat/completions`, { method: "POST", headers, body });
    const complaint = await response.text();
    if (response.status !== 400) throw new Error(`Garbage got a ${response.status}: ${complaint}`);
  }

  /** The port of a proxy that has ended may be another program's by now. */
  #checkRunning(): void {
    if (this.#proxy.child.killed) throw new Error("The proxy has ended.");
  }
}

export class ShimFront implements Front {
  #client!: ShimClient;

  async start(cli: StandIn): Promise<Subprocess> {
    this.#client = await ShimClient.start(cli);
    // Its first reply shows that it is ready for a signal.
    await this.#client.request({ type: "resume", card: "none" });
    return this.#client.child.process;
  }

  newConversation(): Converse {
    const session = new ShimSession(this.#client);
    session.tools = [...PI_TOOLS, piTool(TOOL)];
    return async (prompt, { signal, onText, runTool }) => {
      session.client = this.#client;
      session.runTool = (call) => runTool(call.arguments);
      const { text, error } = await session.prompt(prompt ?? "Try again.", {
        signal,
        onReply: ({ type }) => type === "text" && onText(),
        choose: () => "Allow",
      });
      if (error) throw new Error(error);
      return text;
    };
  }

  async sendGarbage(line: string): Promise<void> {
    this.#client.child.write(`${line}\n`);
  }
}
