import type { Env } from "../core/folders.ts";
import type { Backend } from "../core/settings.ts";
import { onTermination } from "../core/signals.ts";
import { type Check, type CheckStatus, summariseChecks, TITLES } from "../setup/doctor/checklist.ts";
import { type DoctorReport, examine } from "../setup/doctor/doctor.ts";
import type { FirstTokenTimes } from "../setup/doctor/stopwatch.ts";
import { jsonText } from "../terminal/format.ts";
import { createStyle, type Style, type Tone, wrapped } from "../terminal/style.ts";
import { hostFileText } from "./host-code.ts";
import { defineCommand } from "./shared/command.ts";
import { CURSOR_FLAGS } from "./shared/cursor-flags.ts";

const MARKS: Record<CheckStatus, [glyph: string, tone: Tone]> = {
  passed: ["✓", "green"],
  warning: ["!", "yellow"],
  failed: ["✗", "red"],
  inconclusive: ["?", "yellow"],
  skipped: ["-", "dim"],
};
const TITLE_WIDTH = Math.max(...Object.values(TITLES).map((title) => title.length)) + 2;
/** With less room than this beside the titles, lines are left for the terminal to wrap. */
const NARROWEST = 50;

export default defineCommand({
  flags: {
    live: { type: "boolean", description: "Also test turns, tools and deny rules. This spends a few small prompts" },
    json: { type: "boolean", description: "Print a report without secrets, fit for a bug report" },
    backend: CURSOR_FLAGS.backend,
    model: { type: "string", short: "m", valueHint: "id", description: "Test with this model" },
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
    if (flags.json) console.log(jsonText(report, 2));
    else view.conclude(report, flags.live ?? false);
    return report.interrupted ? 130 : report.ok ? 0 : 1;
  },
});

/** Shows the doctor's findings as they come. */
class DoctorView {
  readonly #style: Style;
  #backend: Backend | undefined;

  constructor(
    private readonly stream: NodeJS.WriteStream,
    env: Env,
  ) {
    this.#style = createStyle(stream, env);
    // A reader that leaves, as `head` does, must not stop the clearing up.
    stream.on("error", () => {});
  }

  forewarn(): void {
    this.#print(
      "This spends a few small prompts of your Cursor plan, about ten, in a scratch folder. Ctrl-C stops it.\n",
    );
  }

  spending(backend: Backend, instead?: Backend): void {
    if (instead) this.#print(`\n${instead} fell short, so about ten more prompts go to ${backend}. Ctrl-C stops it.`);
    this.#enter(backend);
  }

  check({ backend, status, title, detail, hint }: Check): void {
    this.#enter(backend);
    const style = this.#style;
    const [glyph, tone] = MARKS[status];
    const lead = `${style.paint(tone, glyph)} ${title.padEnd(TITLE_WIDTH)}`;
    this.#print(status === "skipped" ? style.paint("dim", detail) : detail, lead);
    if (hint) this.#print(hint, `${" ".repeat(TITLE_WIDTH)}${style.paint("cyan", "→")} `);
  }

  conclude({ checks, timings = {}, recommendation, interrupted }: DoctorReport, live: boolean): void {
    this.#print("");
    for (const [backend, times] of Object.entries(timings)) this.#print(describeTimes(times), `Time on ${backend}: `);
    if (recommendation) {
      const advice = this.#style.paint("bold", `Recommended backend: ${recommendation.backend ?? "none"}.`);
      this.#print(`${advice} ${recommendation.reason}`);
      if (recommendation.hint) this.#print(recommendation.hint);
    } else
      this.#print(`${interrupted ? "Interrupted" : "In all"}: ${summariseChecks(checks) || "nothing was checked"}.`);
    if (!live && !interrupted)
      this.#print("Nothing was spent. `cursorx doctor --live` also tests real turns, tools and deny rules.");
  }

  #enter(backend: Backend | undefined): void {
    if (backend !== this.#backend) this.#print(`\n${this.#style.paint("bold", `Live, on ${backend}`)}`);
    this.#backend = backend;
  }

  #print(text: string, marker = ""): void {
    const { columns } = this.#style;
    this.stream.write(`${wrapped(text, columns < NARROWEST ? Infinity : columns, marker).join("\n")}\n`);
  }
}

function describeTimes({ startUpMs, sessionMs, firstTokenMs, cursorxMs }: FirstTokenTimes): string {
  const parts = { "start-up": startUpMs, session: sessionMs, "first token": firstTokenMs, cursorx: cursorxMs };
  return Object.entries(parts)
    .map(([name, ms]) => `${name} ${ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`}`)
    .join(", ");
}
