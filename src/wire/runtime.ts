/** The one seam between Bun, which the executable runs on, and Node, which the library may: spawning and serving. */
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import type { Pipe, Runtime } from "./runtime-contract.ts";

export type * from "./runtime-contract.ts";

export const spawn: Runtime["spawn"] = async (request) => (await current()).spawn(request);
export const serve: Runtime["serve"] = async (handler, options) => (await current()).serve(handler, options);

/** The first Node whose `node:sqlite` needs no flag. `package.json` names it too. */
const OLDEST_NODE = "22.13";

export function requireSupportedRuntime({ bun, node }: Env = process.versions): void {
  if (bun || OLDEST_NODE.localeCompare(node!, "en", { numeric: true }) <= 0) return;
  throw new CursorxError("usage", `cursorx needs Node ${OLDEST_NODE} or later, and this is Node ${node}.`);
}

/** Loaded apart, since Node's streams would add to the executable's start-up and memory. */
function current(): Promise<Runtime> {
  return process.versions.bun ? import("./runtime-bun.ts") : import("./runtime-node.ts");
}

/** Reads a pipe to its end. */
export async function drain(pipe: Pipe): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  for (let chunk = await pipe.read(); chunk; chunk = await pipe.read()) chunks.push(chunk);
  return Buffer.concat(chunks);
}
