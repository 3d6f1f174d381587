/** Compiles and starts the baselines that are programs, with the same flags as cursorx. */
import { join } from "node:path";
import type { Sandbox } from "../support/sandbox.ts";
import { COMPILE_FLAGS, ROOT } from "../../scripts/compile.ts";
import type { Server } from "./chat-client.ts";

type Place = Pick<Sandbox, "workspace" | "env">;

export interface RunningServer extends Server, AsyncDisposable {
  child: Bun.Subprocess;
}

const compiled = new Set<string>();

export async function compileBaseline(name: string): Promise<string> {
  const [source, outfile] = [join(import.meta.dir, "baselines", `${name}.ts`), join(ROOT, "dist", "baselines", name)];
  if (!compiled.has(name))
    await Bun.$`${process.execPath} build ${source} ${COMPILE_FLAGS} --outfile ${outfile}`.quiet();
  compiled.add(name);
  return outfile;
}

/** Resolves once the server has printed its address. */
export async function startBaseline(name: string, place: Place, args: string[] = []): Promise<RunningServer> {
  const child = Bun.spawn([await compileBaseline(name), ...args], { env: place.env, cwd: place.workspace });
  const { value } = await child.stdout.getReader().read();
  return {
    child,
    baseURL: new TextDecoder().decode(value).trim(),
    async [Symbol.asyncDispose]() {
      child.kill();
      await child.exited;
    },
  };
}
