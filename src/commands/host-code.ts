import { join } from "node:path";
import type { Env } from "../core/folders.ts";
import { VERSION } from "../core/version.ts";
import { latestModelsFile } from "../cursor/models/cache.ts";
import { FALLBACK_MODELS } from "../cursor/models/fallback.ts";
import { type Host, renderHostFile } from "../setup/host-files.ts";
import { ownCommand } from "../wire/own-command.ts";

/** Defined by the build. From source, the host files are bundled on demand. */
declare const EMBEDDED_HOST_CODE: Record<Host, string> | undefined;

const ENTRIES: Record<Host, string> = { pi: "../pi/extension/index.ts", opencode: "../opencode/plugin.ts" };

/** One dependency-free module that runs on Node and on Bun. */
export async function bundleHostCode(host: Host): Promise<string> {
  const entry = join(import.meta.dir, ENTRIES[host]);
  const { outputs } = await Bun.build({
    entrypoints: [entry],
    target: "node",
    minify: { whitespace: true },
    // The default is the workspace's, whose `paths` could put its own code into the bundle.
    tsconfig: join(import.meta.dir, "../../tsconfig.json"),
  });
  return outputs[0]!.text();
}

/** The whole text of `host`'s file, pointing at this cursorx. */
export async function hostFileText(host: Host, env: Env): Promise<string> {
  const compiled = typeof EMBEDDED_HOST_CODE !== "undefined";
  return renderHostFile(compiled ? EMBEDDED_HOST_CODE[host] : await bundleHostCode(host), {
    version: VERSION,
    command: ownCommand(),
    modelsFile: latestModelsFile(env),
    fallbackModels: FALLBACK_MODELS,
  });
}
