import type { Env } from "../core/folders.ts";
import { printable } from "../core/printable.ts";
import { login } from "../cursor/account.ts";
import { overridingVariable } from "../cursor/credentials.ts";
import { findProgram, systemProgram } from "../wire/programs.ts";
import { defineCommand } from "./shared/command.ts";
import { prepare } from "./shared/engine.ts";
import { log } from "./shared/messages.ts";

export default defineCommand({
  flags: {},
  async run({ env }) {
    const onLink = (url: string): void => {
      console.log(`Open this link to sign in:\n${printable(url)}`);
      if (process.stdout.isTTY && !env.NO_OPEN_BROWSER) openBrowser(url, env);
    };
    const { cursor } = await prepare({}, env);
    await login({ env, onLink });
    console.log("Signed in to Cursor.");
    const variable = overridingVariable(env);
    if (variable) log.warn(`${variable} is set, and is used instead of this login.`);
    // Hosts list models from the cache, so their next start already shows this account's.
    await cursor.models();
    return 0;
  },
});

/** The link is printed too, so a machine without a browser loses nothing. */
export function openBrowser(url: string, env: Env): void {
  const [opener, ...args] =
    process.platform === "win32"
      ? [systemProgram("rundll32.exe"), "url.dll,FileProtocolHandler"]
      : [findProgram(process.platform === "darwin" ? "open" : "xdg-open", env)];
  if (opener) Bun.spawn([opener, ...args, url], { env, detached: true, stdio: ["ignore", "ignore", "ignore"] }).unref();
}
