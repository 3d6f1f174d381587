/** The stand-in's process. Its first argument is the test's socket, or "unlinked"; the rest are the CLI's own. */
import { directedBy, undirected } from "./cli/director.ts";
import { parseFlags } from "./cli/flags.ts";
import { exit, forever, handleSignals, output } from "./cli/lifetime.ts";
import { Profile } from "./cli/profile.ts";
import type { Run } from "./cli/run.ts";
import { SUBCOMMANDS, VERSION } from "./cli/subcommands.ts";

const [address, ...argv] = process.argv.slice(2);
const director = address === "unlinked" ? undirected() : await directedBy(address!, argv);
const { quirks } = director;
handleSignals(quirks);
if (quirks.hangsOn === "start") await forever();

const { flags, words } = await parseFlags(argv, quirks);
const run: Run = { director, quirks, flags, words, profile: new Profile(flags) };
const command = flags.help ? "help" : flags["list-models"] ? "models" : (words[0] ?? "");

if (flags.version) await output(`${quirks.version ?? VERSION}\n`);
else if (Object.hasOwn(SUBCOMMANDS, command)) await output(`${await SUBCOMMANDS[command]!(run)}\n`);
else if (command === "acp" && !quirks.noAcp) await (await import("./cli/acp/agent.ts")).serveAcp(run);
// A build that lacks a subcommand takes its name for a prompt.
else await (await import("./cli/print/run.ts")).runPrint(run);
await exit(0);
