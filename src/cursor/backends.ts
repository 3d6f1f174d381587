import type { ModelInfo } from "../core/model.ts";
import type { Backend } from "../core/settings.ts";
import { discoverOverAcp, openAcpSession } from "./acp/opening.ts";
import type { Cli } from "./cli.ts";
import { foldListing, runListing } from "./models/listing.ts";
import { PrintBackend } from "./print/session.ts";
import type { SessionSetup } from "./session-setup.ts";
import type { ModelsOptions, Session } from "./session.ts";

/** One way of driving the CLI. Nothing falls back from one to the other, since only ACP can ask the user. */
export interface BackendDriver {
  open(setup: SessionSetup): Promise<Session>;
  discover(options: ModelsOptions): Promise<ModelInfo[]>;
}

export function createBackend(cli: Cli, backend: Backend): BackendDriver {
  if (backend === "acp") return { open: openAcpSession, discover: (options) => discoverOverAcp(cli, options) };
  const print = new PrintBackend(cli);
  return {
    open: (setup) => print.open(setup),
    discover: async (options) => foldListing(await runListing(cli, options)),
  };
}
