/** Compiles and starts the baselines that are programs, with the same flags as cursorx. */
import { join } from "node:path";
import type { Sandbox } from "../support/sandbox.ts";
import { COMPILE_FLAGS } from "../../scripts/compile.ts";
import type { Server } from "./chat-client.ts";

type Place = Pick<Sandbox, "root" | "workspace" | "env">;

export interface RunningServer extends Server, AsyncDisposable {
  child: Bun.Subprocess;
}

export async function compileBaseline(name: string, { root }: Place): Promise<string> {
  const [source, outfile] = [join(import.meta.dir, "baselines", `${name}.ts`), join(root, name)];
  if (await Bun.file(outfile).exists()) return outfile;
  await Bun.$`${process.execPath} build ${source} ${COMPILE_FLAGS} --outfile ${outfile}`.cwd(root).quiet();
  return outfile;
}

/** Resolves once the server has printed its address. */
export async function startBaseline(name: string, place: Place, args: string[] = []): Promise<RunningServer> {
  const child = Bun.spawn([await compileBaseline(name, place), ...args], { env: place.env, cwd: place.workspace });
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
