import type { Backend } from "../core/settings.ts";
import { clearAbandonedProfiles } from "./abandoned-profiles.ts";
import type { BackendDriver } from "./backends.ts";
import { Cli, type CliOptions } from "./cli.ts";
import { sessionLost } from "./failures.ts";
import { ModelCatalog } from "./models/catalog.ts";
import { findProfileFolder, pruneProfiles, removeProfileFolder } from "./profile-folders.ts";
import { rulesDigest } from "./rules-digest.ts";
import { withSessionSetup } from "./session-setup.ts";
import type { Cursor } from "./session.ts";

export interface CursorOptions extends CliOptions {
  backend?: Backend;
}

const PRUNE_EVERY_MS = 24 * 60 * 60_000;

/** A command that ends sooner than this, and opens no session, leaves the clearing up to the next. */
const CLEAR_AFTER_MS = 500;

/** Starts no process by itself. */
export function createCursor({ backend = "acp", ...options }: CursorOptions): Cursor {
  const cli = new Cli(options);
  let loaded: Promise<BackendDriver> | undefined;
  // The backends are most of the driver, and a proxy that waits for its first request needs neither of them.
  const backends = (): Promise<BackendDriver> =>
    (loaded ??= import("./backends.ts").then(({ createBackend }) => createBackend(cli, backend)));
  const catalog = new ModelCatalog(cli, backend, async (wanted) => (await backends()).discover(wanted));
  let prunedAt = 0;
  let cleared: Promise<void> | undefined;
  const clearUp = (resumed?: string): Promise<void> => (cleared ??= clearAbandonedProfiles(cli.env, resumed));
  setTimeout(() => void clearUp(), CLEAR_AFTER_MS).unref();

  return {
    async open(wanted) {
      // The backends keep separate histories.
      const origin = wanted.resume?.backend ?? backend;
      if (origin !== backend) throw sessionLost(`it was begun on the ${origin} backend`);
      // A new session starts beside the clearing up, and a resumed one must know whether its profile has stayed.
      if (wanted.resume) await clearUp(wanted.resume.profile);
      const opening = withSessionSetup(cli, wanted, async (setup) => (await backends()).open(setup));
      const [session] = await Promise.all([opening, clearUp()]);
      // Pruning comes last, so that an old profile which was just resumed counts as used.
      if (Date.now() - prunedAt > PRUNE_EVERY_MS) {
        prunedAt = Date.now();
        void pruneProfiles(cli.env);
      }
      return session;
    },
    models: (wanted) => catalog.list(wanted),
    rulesDigest: (wanted) => rulesDigest(cli.env, wanted),
    forget: async (ref) => removeProfileFolder(findProfileFolder(cli.env, ref.profile)),
  };
}
