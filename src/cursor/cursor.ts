import type { ModelInfo } from "../core/model.ts";
import type { Backend } from "../core/settings.ts";
import { NoAcpError } from "./acp/failures.ts";
import { discoverOverAcp, openAcpSession } from "./acp/opening.ts";
import { Cli, type CliOptions } from "./cli.ts";
import { withGroundwork } from "./groundwork.ts";
import { ModelCatalog } from "./models/catalog.ts";
import { foldListing, runListing } from "./models/listing.ts";
import { Profile, pruneProfiles } from "./profile.ts";
import type { Cursor, ModelsOptions } from "./session.ts";

export interface CursorOptions extends CliOptions {
  backend?: Backend;
}

const PRUNE_EVERY_MS = 24 * 60 * 60_000;

/** Starts nothing by itself. */
export function createCursor({ backend = "acp", ...options }: CursorOptions): Cursor {
  const cli = new Cli(options);
  const catalog = new ModelCatalog(cli, (wanted) => discover(cli, backend, wanted));
  let prunedAt = 0;

  return {
    async open(wanted) {
      const session = await withGroundwork(cli, wanted, openAcpSession);
      // Only now, so that an old profile which was just resumed counts as used.
      if (Date.now() - prunedAt > PRUNE_EVERY_MS) {
        prunedAt = Date.now();
        void pruneProfiles(cli.env);
      }
      return session;
    },
    models: (wanted) => catalog.list(wanted),
    forget: async (ref) => new Profile(cli.env, ref.profile).remove(),
  };
}

async function discover(cli: Cli, backend: Backend, options: ModelsOptions): Promise<ModelInfo[]> {
  try {
    if (backend === "acp") return await discoverOverAcp(cli, options);
  } catch (thrown) {
    if (!(thrown instanceof NoAcpError)) throw thrown;
  }
  return foldListing(await runListing(cli, options));
}
