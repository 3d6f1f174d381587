import { existsSync } from "node:fs";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { printable } from "../core/printable.ts";
import type { Cursor } from "../cursor/session.ts";
import {
  type Host,
  HOST_NAMES,
  hostFilePath,
  installHost,
  looseExtensionPath,
  writeHostFile,
} from "../setup/host-files.ts";
import { hostObstacles } from "../setup/host-obstacles.ts";
import { findProgram } from "../wire/programs.ts";
import { ALL_HOSTS, LOCAL_FLAG, namedHosts } from "./host-choice.ts";
import { hostFileText } from "./host-code.ts";
import { defineCommand } from "./shared/command.ts";
import { prepare } from "./shared/engine.ts";
import { log } from "./shared/messages.ts";

const NEXT_STEPS: Record<Host, string> = {
  pi: "Start Pi, and pick a cursor/… model with /model.",
  opencode: "Start OpenCode, and pick a Cursor model with /models.",
};

export default defineCommand({
  flags: LOCAL_FLAG,
  operands: {
    name: "hosts",
    description: "pi, opencode or both (default: those on your PATH)",
    complete: () => ALL_HOSTS,
  },
  async run({ flags, operands, env }) {
    const hosts = operands.length > 0 ? namedHosts(operands) : hostsOnPath(env);
    await install(hosts, env, flags.local ? process.cwd() : undefined);
    return 0;
  },
});

export async function install(hosts: Host[], env: Env, project?: string): Promise<void> {
  const { cursor } = await prepare({}, env);
  for (const host of hosts) {
    const path = hostFilePath(host, env, project);
    const text = await hostFileText(host, env);
    const outcome = await installHost(host, path, text);
    // Pi may load that copy in place of this one, and an outdated one tells the user to run this command.
    if (host === "pi" && existsSync(looseExtensionPath(env))) await writeHostFile(looseExtensionPath(env), text);
    console.log(printable(`${HOST_NAMES[host]}: ${outcome === "current" ? "already current at" : outcome} ${path}`));
    for (const obstacle of await hostObstacles(host, env, process.cwd())) log.warn(obstacle);
  }
  await cacheModels(cursor);
  for (const host of hosts) console.log(NEXT_STEPS[host]);
}

/** A host's start never waits for Cursor, so it lists the account's models only if they are already cached. */
async function cacheModels(cursor: Cursor): Promise<void> {
  console.log("Looking up your models…");
  const { models, error } = await cursor.models();
  if (!error) console.log(`Your account has ${models.length} models.`);
  else log.warn(printable(`Your account's models could not be listed yet. ${error.describe()}`));
}

function hostsOnPath(env: Env): Host[] {
  const hosts = ALL_HOSTS.filter((host) => findProgram(host, env));
  if (hosts.length > 0) return hosts;
  throw new CursorxError("usage", "Neither pi nor opencode is on your PATH.", {
    hint: "Name the host: `cursorx install pi` or `cursorx install opencode`.",
  });
}
