import type { Env } from "../core/folders.ts";
import type { ModelInfo } from "../core/model.ts";
import type { Backend } from "../core/settings.ts";
import { buildOf, checkForAcp } from "./acp/detection.ts";
import { NoAcpError } from "./acp/failures.ts";
import { discoverOverAcp, openAcpSession } from "./acp/opening.ts";
import type { Cli } from "./cli.ts";
import { sessionLost } from "./failures.ts";
import { foldListing, runListing } from "./models/listing.ts";
import { PrintBackend } from "./print/session.ts";
import type { SessionSetup } from "./session-setup.ts";
import type { ModelsOptions, Session } from "./session.ts";

/** The build that has refused ACP in an environment. It is shared, since a program may make many drivers. */
const WITHOUT_ACP = new WeakMap<Env, string | undefined>();

/** Sends work to the chosen backend, or to print mode for as long as the CLI is a build that has refused ACP. */
export class Backends {
  readonly #print: PrintBackend;

  constructor(
    private readonly cli: Cli,
    private readonly chosen: Backend,
  ) {
    this.#print = new PrintBackend(cli);
  }

  /** The two keep separate histories, so neither can resume the other's session. */
  async open(setup: SessionSetup): Promise<Session> {
    const origin = setup.options.resume?.backend;
    const session = await this.#overAcp(async () => {
      if (origin !== "print") return openAcpSession(setup);
      // If it began in print mode for want of ACP, this throws a `NoAcpError`, and it is resumed there.
      await checkForAcp(setup);
      throw sessionLost("it was begun on the print backend");
    });
    if (session) return session;
    if (origin === "acp") throw sessionLost("it was begun on the acp backend");
    return this.#print.open(setup, { insteadOfAcp: this.chosen === "acp" });
  }

  async discover(options: ModelsOptions): Promise<ModelInfo[]> {
    const models = await this.#overAcp(() => discoverOverAcp(this.cli, options));
    return models ?? foldListing(await runListing(this.cli, options));
  }

  /** `undefined` means that the work is for print mode. */
  async #overAcp<T>(work: () => Promise<T>): Promise<T | undefined> {
    const { cli } = this;
    if (this.chosen === "print") return undefined;
    if (WITHOUT_ACP.has(cli.env) && WITHOUT_ACP.get(cli.env) === (await buildOf(cli))) return undefined;
    try {
      return await work();
    } catch (thrown) {
      if (!(thrown instanceof NoAcpError)) throw thrown;
      if (!thrown.retryable) WITHOUT_ACP.set(cli.env, await buildOf(cli));
      return undefined;
    }
  }
}
