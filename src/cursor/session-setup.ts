import { CursorxError, messageOf } from "../core/errors.ts";
import { realDirectory, requireDirectory } from "../core/folders.ts";
import type { Cli } from "./cli.ts";
import { sessionLost } from "./failures.ts";
import type { Rules } from "./policy.ts";
import { Profile } from "./profile.ts";
import { createProfileFolder, findProfileFolder, isEphemeral } from "./profile-folders.ts";
import { isSealed, type Session, type SessionOptions } from "./session.ts";
import { requireTrust } from "./trust.ts";

/** All that any backend needs to open a session. `options.cwd` is where Cursor works, by its real name. */
export interface SessionSetup {
  cli: Cli;
  options: SessionOptions;
  profile: Profile;
  rules: Rules;
}

/** Prepares a profile for `open`. If that fails, a new profile is removed again. */
export async function withSessionSetup(
  cli: Cli,
  options: SessionOptions,
  open: (setup: SessionSetup) => Promise<Session>,
): Promise<Session> {
  let setup: SessionSetup | undefined;
  try {
    setup = await setUp(cli, options);
    return await open(setup);
  } catch (thrown) {
    await setup?.profile.release({ keep: options.resume !== undefined });
    throw CursorxError.from(thrown);
  }
}

async function setUp(cli: Cli, options: SessionOptions): Promise<SessionSetup> {
  const { policy, resume, ephemeral } = options;
  // Cursor accepts a folder that does not exist, and a spawn would blame the program.
  const cwd = isSealed(policy) ? undefined : requireDirectory(options.cwd);
  await requireTrust(cli.env, options);

  const prepare = async (folder: string): Promise<SessionSetup> => {
    const profile = new Profile(cli.env, folder, { ...options, cwd, maxMode: cli.maxMode });
    const rules = await profile.prepare(policy);
    return { cli, options: { ...options, cwd: profile.workspace }, profile, rules };
  };
  if (!resume) return createProfileFolder(cli.env, ephemeral ? "ephemeral" : "stored", prepare);

  if (ephemeral && !isEphemeral(resume.profile)) throw sessionLost("it is stored, and this one must not be");
  const folder = findProfileFolder(cli.env, resume.profile);
  if (!realDirectory(folder)) throw sessionLost("its profile has been removed");
  return prepare(folder).catch((thrown: unknown) => {
    throw thrown instanceof CursorxError ? thrown : sessionLost(`its profile cannot be written: ${messageOf(thrown)}`);
  });
}
