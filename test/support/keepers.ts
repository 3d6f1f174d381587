import { stopRunning } from "../../src/control/requests.ts";
import { type StandIn, standIn, type StandInOptions } from "./stand-in/stand-in.ts";

/** A stand-in whose one-shots run in a keeper. Its keepers end with it. */
export function warmStandIn(options?: StandInOptions): StandIn {
  const cli = standIn(options);
  const dispose = cli[Symbol.asyncDispose].bind(cli);
  cli.env.CURSORX_WARM = "true";
  return Object.assign(cli, { [Symbol.asyncDispose]: () => stopRunning(cli.env).then(dispose) });
}
