/** The two ways into the bridge, each as a compiled cursorx with a host in front of it. */
import type { Subprocess } from "bun";
import { PI_TOOLS, piTool, ShimClient, ShimSession } from "../support/pi-shim-client.ts";
import { type ProxyProcess, proxyProcess } from "../support/proxy-process.ts";
import type { StandIn } from "../support/stand-in/stand-in.ts";
import { DIALECTS, type Reading, TOOLS } from "./dialects.ts";

export interface Hooks extends Reading {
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

const ROUTES = Object.keys(DIALECTS) as (keyof typeof DIALECTS)[];

/** Its conversations take the dialects in turn. */
export class ProxyFront implements Front {
  #conversations = 0;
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
    const client = DIALECTS[this.#nextRoute()](this.address, headers);
    return async (prompt, { runTool, ...reading }) => {
      if (prompt) client.say(prompt);
      for (let said = ""; ;) {
        this.#checkRunning();
        const { text, calls } = await client.send(reading);
        said += text;
        if (calls.length === 0) return said;
        for (const call of calls) client.report(call.id, await runTool(call.arguments));
      }
    };
  }

  async sendGarbage(body: string): Promise<void> {
    const headers = { authorization: `Bearer ${this.address.token}`, connection: "close" };
    for (const route of ROUTES) {
      this.#checkRunning();
      const response = await fetch(`${this.#proxy.baseURL}/${route}`, { method: "POST", headers, body });
      const complaint = await response.text();
      if (response.status !== 400) throw new Error(`Garbage got a ${response.status} from ${route}: ${complaint}`);
    }
  }

  #nextRoute(): keyof typeof DIALECTS {
    return ROUTES[this.#conversations++ % ROUTES.length]!;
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
    session.tools = [...PI_TOOLS, ...TOOLS.map((name) => piTool(name))];
    return async (prompt, { signal, onText, runTool }) => {
      session.client = this.#client;
      session.runTool = (call) => runTool(call.arguments);
      const { text, error } = await session.prompt(prompt ?? "Try again.", {
        signal,
        onReply: ({ type }) => type === "text" && onText(),
        choose: () => "Allow",
      });
      if (!error) return text;
      // A broken-off flood would not fit the next prompt.
      if (text.includes("~")) session.messages.at(-1)!.content = [];
      throw new Error(error);
    };
  }

  async sendGarbage(line: string): Promise<void> {
    this.#client.child.write(`${line}\n`);
  }
}
