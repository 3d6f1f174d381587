import type { ChildProcess } from "node:child_process";
import { homedir } from "node:os";
import { parseObject } from "../wire/json.ts";

export interface ProxyAddress {
  /** Without `/v1`. */
  url: string;
  token: string;
}

const START_LIMIT_MS = 30_000;
const REINSTALL = "Run `cursorx install opencode` again.";

/** `cursorx proxy --managed`, started when it is first wanted, and again after it has ended. */
export class ManagedProxy {
  #run: ProxyChild | undefined;

  constructor(readonly command: readonly string[]) {}

  get running(): boolean {
    return this.#run?.ended === false;
  }

  /** Rejects with a message for the user. */
  address(): Promise<ProxyAddress> {
    if (!this.#run || this.#run.ended) this.#run = new ProxyChild(this.command);
    return this.#run.address;
  }

  stop(): void {
    this.#run?.stop();
  }
}

class ProxyChild {
  readonly address: Promise<ProxyAddress>;
  ended = false;
  #child: ChildProcess | undefined;

  constructor(command: readonly string[]) {
    this.address = this.#start(command).catch((error: unknown) => {
      this.ended = true;
      this.#child?.kill();
      throw error;
    });
  }

  /** The proxy ends with its input, which also closes if OpenCode is killed. */
  stop(): void {
    this.ended = true;
    this.#child?.stdin?.destroy();
  }

  async #start([program, ...args]: readonly string[]): Promise<ProxyAddress> {
    // Loaded here, to keep it out of OpenCode's start.
    const { spawn } = await import("node:child_process");
    if (this.ended) throw new Error("OpenCode is closing.");
    // It serves every project, so it holds on to the folder of none.
    const child = spawn(program!, [...args, "proxy", "--managed"], { cwd: homedir(), windowsHide: true });
    this.#child = child;
    child.on("exit", () => (this.ended = true));

    let timer: NodeJS.Timeout | undefined;
    return new Promise<ProxyAddress>((resolve, reject) => {
      const fail = (message: string): void => reject(new Error(message));
      let output = "";
      let complaint = "";
      timer = setTimeout(fail, START_LIMIT_MS, `${program} did not start in time. Run \`cursorx doctor\`.`);
      child.on("error", () => fail(`Cannot start ${program}, which may have moved. ${REINSTALL}`));
      child.on("close", () => fail(`cursorx could not start. ${complaint.trim() || REINSTALL}`));
      child.stderr.setEncoding("utf8").on("data", (text: string) => (complaint = (complaint + text).slice(-1000)));
      child.stdout.setEncoding("utf8").on("data", (text: string) => {
        if (output.includes("\n") || !(output += text).includes("\n")) return;
        const { url, token } = parseObject(output.slice(0, output.indexOf("\n"))) ?? {};
        if (typeof url === "string" && typeof token === "string") resolve({ url, token });
        else fail(`${program} is not the cursorx that this plugin came with. ${REINSTALL}`);
      });
    }).finally(() => clearTimeout(timer));
  }
}
