import { onTermination } from "../core/signals.ts";
import { examine } from "../setup/doctor/doctor.ts";
import { DoctorView } from "./doctor-view.ts";
import { hostFileText } from "./host-code.ts";
import { defineCommand } from "./shared/command.ts";
import { CURSOR_FLAGS } from "./shared/cursor-flags.ts";

export default defineCommand({
  flags: {
    live: { type: "boolean", description: "Also test real turns, tools and the fence, for a few small prompts" },
    json: { type: "boolean", description: "Print a report without secrets, fit for a bug report" },
    backend: CURSOR_FLAGS.backend,
    model: { type: "string", short: "m", valueHint: "id", description: "The model to test with" },
  },
  async run({ flags, env }) {
    const interruption = new AbortController();
    using _ = onTermination(() => interruption.abort());
    // Under --json stdout holds only the report, but what will be spent must still be said.
    const view = new DoctorView(flags.json ? process.stderr : process.stdout, env);
    if (flags.live) view.forewarn();

    const report = await examine({
      env,
      flags,
      cwd: process.cwd(),
      live: flags.live,
      signal: interruption.signal,
      hostFileText: (host) => hostFileText(host, env),
      onCheck: flags.json ? undefined : (check) => view.check(check),
      onSpending: (backend, instead) => view.spending(backend, instead),
    });
    if (flags.json) console.log(JSON.stringify(report, null, 2));
    else view.conclude(report, flags.live ?? false);
    return report.interrupted ? 130 : report.ok ? 0 : 1;
  },
});
