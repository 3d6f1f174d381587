import type { Backend } from "../core/settings.ts";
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

/** Starts nothing by itself. */
export function createCursor({ backend = "acp", ...options }: CursorOptions): Cursor {
  const cli = new Cli(options);
  let loaded: Promise<BackendDriver> | undefined;
  // They are most of the driver, and a proxy that waits for its first request needs neither.
  const backends = (): Promise<BackendDriver> =>
    (loaded ??= import("./backends.ts").then(({ createBackend }) => createBackend(cli, backend)));
  const catalog = new ModelCatalog(cli, backend, async (wanted) => (await backends()).discover(wanted));
  let prunedAt = 0;

  return {
    async open(wanted) {
      // The backends keep separate histories.
      const origin = wanted.resume?.backend ?? backend;
      if (origin !== backend) throw sessionLost(`it was begun on the ${origin} backend`);
      const session = await withSessionSetup(cli, wanted, async (setup) => (await backends()).open(setup));
      // Only now, so that an old profile which was just resumed counts as used.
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
