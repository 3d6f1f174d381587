/**
 * A build without ACP takes `acp` for a prompt. In a folder that it does not trust it refuses at once,
 * but in a trusted one it silently waits for the rest of that prompt.
 */
import type { Groundwork } from "../groundwork.ts";
import { withScratchProfile } from "../profile.ts";
import { Connection } from "./connection.ts";
import { NoAcpError } from "./failures.ts";

/** Starts the session's process. If it is slow to answer, a second one shows whether it ever will. */
export async function connect(groundwork: Groundwork): Promise<Connection> {
  const { cli, profile, options } = groundwork;
  const { cwd, credentials, mcpServers, hooks } = options;
  const [hopeless, settled] = [new AbortController(), new AbortController()];
  let check: Promise<void> | undefined;
  const doubt = setTimeout(() => {
    check = checkForAcp(groundwork, settled.signal).catch((thrown: unknown) => {
      if (thrown instanceof NoAcpError) hopeless.abort(thrown);
    });
  }, cli.limits.doubtMs);

  const signal = options.signal ? AbortSignal.any([options.signal, hopeless.signal]) : hopeless.signal;
  try {
    return await Connection.open(cli, { kind: "acp", cwd, profile, credentials, mcpServers, hooks, signal });
  } catch (thrown) {
    hopeless.signal.throwIfAborted();
    throw thrown;
  } finally {
    clearTimeout(doubt);
    settled.abort();
    await check;
  }
}

/** Shakes hands in a folder that Cursor cannot trust. Rejects with a `NoAcpError` if the CLI has no ACP. */
export function checkForAcp({ cli, options }: Groundwork, signal = options.signal): Promise<void> {
  return withScratchProfile(cli.env, async (profile) => {
    const { credentials, hooks } = options;
    const start = { kind: "acp", cwd: profile.folder, profile, credentials, hooks, signal };
    await (await Connection.open(cli, start)).close();
  });
}
