import { isatty } from "node:tty";
import type { Env } from "../core/folders.ts";
import { printable } from "../core/printable.ts";
import { onTermination } from "../core/signals.ts";
import { serveShim } from "../pi/server.ts";
import { Shim } from "../pi/shim.ts";
import { hostFilePath, looseExtensionPath, readInstallation, writeHostFile } from "../setup/host-files.ts";
import { writeLines } from "../wire/lines.ts";
import { hostFileText } from "./host-code.ts";
import { install } from "./install.ts";
import { defineCommand, type FlagValues } from "./shared/command.ts";
import { CURSOR_FLAGS } from "./shared/cursor-flags.ts";
import { preparer } from "./shared/engine.ts";

const EXPLANATION = `cursorx pi-shim is the program behind the Cursor extension for Pi. Pi starts it when you use a
cursor/… model and talks to it over stdio, so you need not run it yourself.
`;

export default defineCommand({
  flags: {
    path: { type: "boolean", description: "Print the path of an extension file for `pi -e` or `pi install`" },
    ...CURSOR_FLAGS,
  },
  async run({ flags, env }) {
    if (flags.path) console.log(await writeLooseExtension(env));
    else if (isatty(0)) await offerToInstall(env);
    else await serve(flags, env);
    return 0;
  },
});

async function writeLooseExtension(env: Env): Promise<string> {
  const path = looseExtensionPath(env);
  await writeHostFile(path, await hostFileText("pi", env));
  return path;
}

async function offerToInstall(env: Env): Promise<void> {
  console.log(EXPLANATION);
  const path = hostFilePath("pi", env);
  const verb = (await readInstallation(path)) ? "Update" : "Install";
  if (confirm(printable(`${verb} the extension at ${path}?`))) await install(["pi"], env);
  else console.log("Nothing was changed. `cursorx install pi` does it at any time.");
}

async function serve(flags: FlagValues<typeof CURSOR_FLAGS>, env: Env): Promise<void> {
  const shim = new Shim(env, preparer(flags, env));
  const stopped = new AbortController();
  const stop = (): void => stopped.abort();
  using _ = onTermination(stop);
  process.stdout.on("error", stop);
  try {
    await serveShim(shim, process.stdin, writeLines(process.stdout), stopped.signal);
  } finally {
    process.stdin.destroy();
    await shim.close();
  }
}
