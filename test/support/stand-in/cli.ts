/** The stand-in's process. `STAND_IN_LINK` names the socket of the test behind it, if there is one. */
import { serveAcp } from "./cli/acp/agent.ts";
import { directedBy, undirected } from "./cli/director.ts";
import { parseFlags } from "./cli/flags.ts";
import { exit, forever, handleSignals, output } from "./cli/lifetime.ts";
import { runPrint } from "./cli/print/run.ts";
import { Profile } from "./cli/profile.ts";
import type { Run } from "./cli/run.ts";
import { lingers, SUBCOMMANDS, VERSION } from "./cli/subcommands.ts";

// The executable starts with its compiler held back, and most runs are over before this.
setTimeout(() => Bun.unsafe.setJITPolicy(1), 500).unref();
void main(process.argv.slice(2));

async function main(argv: string[]): Promise<never> {
  const address = process.env.STAND_IN_LINK;
  delete process.env.STAND_IN_LINK;
  const director = address ? await directedBy(address, argv) : undirected();
  const { quirks } = director;
  handleSignals(quirks);
  if (quirks.hangsOn === "start") await forever();
  if (quirks.preamble) await output(quirks.preamble);

  const { flags, words } = await parseFlags(argv, quirks);
  const run: Run = { director, quirks, flags, words, profile: new Profile(flags) };
  const command = flags.help ? "help" : flags["list-models"] ? "models" : (words[0] ?? "");
  if (flags.version || Object.hasOwn(SUBCOMMANDS, command)) {
    await output(`${flags.version ? (quirks.version ?? VERSION) : await SUBCOMMANDS[command]!(run)}\n`);
    return lingers(run) ? forever() : exit(0);
  }
  if (quirks.failsLaunches && (await director.fails("failsLaunches"))) {
    await exit(1, "Error: Cannot find module './index.js'");
  }
  // A build that lacks a subcommand takes its name for a prompt.
  await (command === "acp" && !quirks.noAcp ? serveAcp(run) : runPrint(run));
  return exit(0);
}
