import type { Subprocess } from "bun";
import type { Env } from "../../src/core/folders.ts";
import { tokenFile } from "../../src/proxy/token.ts";
import { binary } from "./binary.ts";
import { until } from "./waiting.ts";

export interface ProxyProcess extends AsyncDisposable {
  child: Subprocess;
  /** With `/v1`. */
  baseURL: string;
  token: string;
  /** All that it has printed so far, on either stream. */
  output(): string;
}

/** The compiled `cursorx proxy` on a free port, as a user starts it by hand. */
export async function proxyProcess(env: Env, cwd: string, flags: string[] = []): Promise<ProxyProcess> {
  const child = Bun.spawn([await binary(), "proxy", "--port", "0", ...flags], { env, cwd, stderr: "pipe" });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    void stream.pipeTo(new WritableStream({ write: (chunk) => void (output += Buffer.from(chunk).toString()) }));
  }
  const baseURL = await until(() => {
    if (child.exitCode !== null) throw new Error(`The proxy ended: ${output}`);
    return /http:\S+\/v1/.exec(output)?.[0];
  });
  return {
    child,
    baseURL,
    token: env.CURSORX_TOKEN ?? (await Bun.file(tokenFile(env)).text()).trim(),
    output: () => output,
    async [Symbol.asyncDispose]() {
      child.kill();
      await child.exited;
    },
  };
}
