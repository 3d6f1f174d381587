/** The checks that start the Cursor CLI, and send it no prompt. */
import { Launcher } from "../../bridge/launcher.ts";
import { Pool } from "../../bridge/pool.ts";
import { accountStatus } from "../../cursor/account.ts";
import { Connection } from "../../cursor/acp/connection.ts";
import { Cli } from "../../cursor/cli.ts";
import { overridingVariable } from "../../cursor/credentials.ts";
import { CURSOR_VERSION } from "../../cursor/finder.ts";
import { quote } from "../../cursor/failures.ts";
import { durationOf } from "../../cursor/limits.ts";
import { withScratchProfile } from "../../cursor/profile.ts";
import { failed, type Finding, passed, warning } from "./check.ts";
import type { Context } from "./context.ts";
import { Rehearsal } from "./rehearsal.ts";

export async function checkCli({ env }: Context): Promise<Finding> {
  return passed((await new Cli({ env }).command()).join(" "));
}

export async function checkVersion({ env, limits, signal }: Context): Promise<Finding> {
  const cli = new Cli({ env, limits });
  const version = await cli.versionOf(await cli.command(), signal);
  if (CURSOR_VERSION.test(version)) return passed(version);
  const hint = "Install it again from https://cursor.com/cli, or set CURSOR_AGENT_PATH to the right program.";
  if (!version) return failed("The program does not answer --version.", hint);
  return warning(`This is not how Cursor writes a version: ${quote(version)}`, hint);
}

export async function checkLogin({ env, limits, signal }: Context): Promise<Finding> {
  const { error } = await accountStatus({ env, limits, signal });
  if (error) throw error;
  return passed(`Signed in with ${overridingVariable(env) ?? "the CLI's own login"}`);
}

export function checkHandshake({ env, limits, signal }: Context): Promise<Finding> {
  return withScratchProfile(env, async (profile) => {
    const startedAt = performance.now();
    const start = { kind: "acp", cwd: profile.folder, profile, signal };
    const connection = await Connection.open(new Cli({ env, limits }), start);
    const elapsed = Math.round(performance.now() - startedAt);
    await connection.close();
    return passed(`Answered in ${durationOf(elapsed)}`);
  });
}

/** Opens a session as the bridge does, which waits for Cursor to greet its endpoint. */
export async function checkMcpContact(context: Context): Promise<Finding> {
  await using rehearsal = await Rehearsal.open(context, "acp", { id: "auto" });
  const launcher = new Launcher(rehearsal.cursor, context.limits);
  const seat = new Pool({ ...context.limits, size: 1, idleMs: 0 }).vacancy()!;
  try {
    const connection = await launcher.open(rehearsal.launch, seat, rehearsal.signal);
    await connection.close();
  } finally {
    await launcher.close();
  }
  return passed("Cursor greeted cursorx's MCP server");
}
