import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Cli } from "./cli.ts";
import { sessionLost } from "./failures.ts";
import type { Rules } from "./policy.ts";
import { Profile } from "./profile.ts";
import type { Session, SessionOptions } from "./session.ts";

/** All that any backend needs to open a session. `options.cwd` is absolute and exists. */
export interface Groundwork {
  cli: Cli;
  options: SessionOptions;
  profile: Profile;
  rules: Rules;
}

/** Prepares a profile for `open`. If that fails, a new profile is removed again. */
export async function withGroundwork(
  cli: Cli,
  options: SessionOptions,
  open: (groundwork: Groundwork) => Promise<Session>,
): Promise<Session> {
  const cwd = resolve(options.cwd);
  // Cursor accepts a folder that does not exist, and a spawn would blame the program.
  if (!(await stat(cwd).catch(() => undefined))?.isDirectory()) {
    throw new CursorxError("usage", `The workspace ${cwd} is not a folder.`);
  }
  const profile = new Profile(cli.env, options.resume?.profile);
  if (options.resume && !profile.exists && !cli.replaying) throw sessionLost("its profile has been removed");

  try {
    const rules = await profile.prepare(options.policy, cwd);
    return await open({ cli, options: { ...options, cwd }, profile, rules });
  } catch (thrown) {
    if (!options.resume) await profile.tidyAway();
    throw CursorxError.from(thrown);
  }
}
