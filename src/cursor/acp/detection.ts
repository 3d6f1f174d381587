/**
 * Finds out whether the CLI has ACP. A build without it takes `acp` for a prompt. In a folder that it does not trust it
 * refuses at once, but in a trusted one it silently waits for the rest of that prompt.
 */
import { realpath, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { hexDigest } from "../../core/digest.ts";
import { CursorxError } from "../../core/errors.ts";
import { readText, writePrivate } from "../../core/files.ts";
import { foldersOf } from "../../core/folders.ts";
import type { Cli } from "../cli.ts";
import { withScratchProfile } from "../profile.ts";
import type { SessionSetup } from "../session-setup.ts";
import { Connection } from "./connection.ts";
import { NoAcpError } from "./failures.ts";

/** Starts the session's process. A build that has spoken ACP is noted on disk, and never checked again. */
export async function connect(setup: SessionSetup): Promise<Connection> {
  const note = join(foldersOf(setup.cli.env).cache, "acp-build");
  // Both are found while Cursor starts. The note only saves a process, so no trouble with it may fail a start.
  const builds = Promise.all([buildOf(setup.cli), readText(note).catch(() => undefined)]);
  const hasSpokenAcp = builds.then(([build, noted]) => build !== undefined && build === noted);
  try {
    const connection = await openUnlessNoAcp(setup, hasSpokenAcp);
    const [build, noted] = await builds;
    if (build && build !== noted) await writePrivate(note, build).catch(() => {});
    return connection;
  } catch (thrown) {
    // A wrapper may have been pointed at another build.
    if (CursorxError.from(thrown).code === "timeout") await rm(note).catch(() => {});
    throw thrown;
  }
}

/** Changes when the CLI is updated or replaced. `undefined` if its files are not on this machine. */
export async function buildOf(cli: Cli): Promise<string | undefined> {
  const identify = async (file: string): Promise<unknown> => [await realpath(file), (await stat(file)).mtimeMs];
  try {
    const files = await Promise.all((await cli.command()).map(identify));
    return hexDigest(JSON.stringify(files));
  } catch {
    return undefined;
  }
}

/** Shakes hands in a folder that Cursor cannot trust. Rejects with a `NoAcpError` if the CLI has no ACP. */
export function checkForAcp({ cli, options }: SessionSetup, signal = options.signal): Promise<void> {
  return withScratchProfile(cli.env, async (profile) => {
    const { credentials, hooks } = options;
    const start = { kind: "acp", cwd: profile.workspace, profile, credentials, hooks, signal };
    await (await Connection.open(cli, start)).close();
  });
}

/** If a build that has never spoken ACP is slow to answer, a second process shows whether it ever will. */
async function openUnlessNoAcp(setup: SessionSetup, hasSpokenAcp: Promise<boolean>): Promise<Connection> {
  const { cli, profile, options } = setup;
  const { cwd, credentials, mcpServers, hooks } = options;
  const noAcp = new AbortController();
  const settled = new AbortController();
  const checkAside = async (): Promise<void> => {
    try {
      if (!(await hasSpokenAcp) && !settled.signal.aborted) await checkForAcp(setup, settled.signal);
    } catch (thrown) {
      if (thrown instanceof NoAcpError) noAcp.abort(thrown);
    }
  };
  let check: Promise<void> | undefined;
  const timer = setTimeout(() => void (check = checkAside()), cli.limits.doubtMs);

  const signal = options.signal ? AbortSignal.any([options.signal, noAcp.signal]) : noAcp.signal;
  try {
    return await Connection.open(cli, { kind: "acp", cwd, profile, credentials, mcpServers, hooks, signal });
  } catch (thrown) {
    noAcp.signal.throwIfAborted();
    throw thrown;
  } finally {
    clearTimeout(timer);
    settled.abort();
    await check;
  }
}
