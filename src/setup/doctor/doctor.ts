import { type Env, foldersOf } from "../../core/folders.ts";
import type { ModelInfo } from "../../core/model.ts";
import { printable } from "../../core/printable.ts";
import { type Backend, loadSettings, type Settings } from "../../core/settings.ts";
import { VERSION } from "../../core/version.ts";
import { listSecrets } from "../../cursor/credentials.ts";
import { findModel } from "../../cursor/models/ids.ts";
import { createEngine } from "../../engine/create-engine.ts";
import { type JournalRow, latestRows } from "../../engine/journal-queries.ts";
import { redact, REDACTED } from "../../wire/secrets.ts";
import type { Host } from "../host-files.ts";
import { type Check, type CheckId, Checklist, type Finding, passed, skipped, toFinding, warning } from "./checklist.ts";
import { checkDelegation } from "./delegation-checks.ts";
import { runLiveChecks, skipLiveChecks } from "./live-checks.ts";
import { type BackendResult, fellShort, recommend, type Recommendation } from "./recommendation.ts";
import { type CheckContext, DOCTOR_LIMITS } from "./scratch-project.ts";
import * as setup from "./setup-checks.ts";
import type { FirstTokenTimes } from "./stopwatch.ts";

const RECENT_FAILURES = { count: 5, days: 7 };

/** Secrets that cursorx cannot know, and an error may quote. */
const PRIVATE = Object.values({
  proxyPassword: /(?<=:\/\/)[^\s/]+(?=@)/g,
  loginToken: /\beyJ[\w-]+\.[\w-]+\.[\w-]*/g,
  emailAddress: /[\p{L}\d._%+'-]+@[\p{L}\d.-]+\.\p{L}{2,}/gu,
});

export interface DoctorOptions {
  env: Env;
  /** Where to look for a project's host files and Cursor configuration. */
  cwd: string;
  /** The file that `install` would write. */
  hostFileText: (host: Host) => Promise<string>;
  flags?: { backend?: Backend; model?: string };
  /** Also runs the checks that spend prompts. */
  live?: boolean;
  platform?: NodeJS.Platform;
  limits?: Partial<CheckContext["limits"]>;
  /** Ends the run early, with a report of what was found until then. */
  signal?: AbortSignal;
  onCheck?: (check: Check) => void;
  /** Called before any prompt is spent on `backend`. `instead` is the one that fell short. */
  onSpending?: (backend: Backend, instead?: Backend) => void;
}

export interface DoctorReport {
  /** No check failed, and the run was not interrupted. */
  ok: boolean;
  interrupted: boolean;
  cursorx: { version: string; platform: string; arch: string };
  checks: Check[];
  /** The journal's latest failures, oldest first. */
  failures: JournalRow[];
  timings?: Partial<Record<Backend, FirstTokenTimes>>;
  recommendation?: Recommendation;
}

/** Whatever is broken ends up in the report. Nothing in it, or given to `onCheck`, holds a secret. */
export async function examine(options: DoctorOptions): Promise<DoctorReport> {
  return new Examination(options).run();
}

class Examination {
  readonly #context: CheckContext;
  readonly #checks: Check[] = [];
  readonly #list: Checklist;
  readonly #live: Pick<DoctorReport, "timings" | "recommendation"> = {};
  #settings: Settings | undefined;
  #models: ModelInfo[] = [];
  #failures: JournalRow[] = [];

  constructor(private readonly options: DoctorOptions) {
    const { env, limits, signal = new AbortController().signal } = options;
    this.#context = { env, signal, limits: { ...DOCTOR_LIMITS, ...limits } };
    this.#list = this.#checklist();
  }

  async run(): Promise<DoctorReport> {
    const { signal } = this.#context;
    try {
      await this.#checkFiles();
      await this.#checkCli();
      if (this.options.live) await this.#checkLive();
    } catch (error) {
      if (!signal.aborted) throw error;
    }
    return {
      ok: !signal.aborted && this.#checks.every(({ status }) => status !== "failed"),
      interrupted: signal.aborted,
      cursorx: { version: VERSION, platform: process.platform, arch: process.arch },
      checks: this.#checks,
      failures: this.#failures,
      ...this.#live,
    };
  }

  async #checkFiles(): Promise<void> {
    const { env, cwd, flags, hostFileText, platform = process.platform } = this.options;
    await this.#list.run("settings", [], async () => {
      this.#settings = await loadSettings(env, flags);
      return setup.describeSettings(this.#settings, env);
    });
    await this.#list.run("cursor-config", [], () => setup.checkCursorConfig(env, cwd));
    await this.#list.run("tools", ["settings", "cursor-config"], () => setup.checkToolsMode(this.#settings!, env, cwd));
    await this.#list.run("hooks", [], () => setup.checkClaudeHooks(env));
    await this.#list.run("state", [], () => setup.checkStateFolder(env));
    if (platform === "win32") await this.#list.run("store-path", [], () => setup.checkStorePath(env));
    await this.#list.run("temp", [], () => setup.checkTempFolder(env));
    await this.#list.run("git", [], () => setup.checkGit(env).catch(asWarning));
    for (const host of ["pi", "opencode"] as const) {
      await this.#list.run(host, [], () => setup.checkHost(host, env, cwd, () => hostFileText(host)));
    }
    for (const host of ["codex", "claude"] as const) {
      await this.#list.run(host, [], () => setup.checkLaunchedHost(host, this.#context));
      await this.#list.run(`${host}-mcp`, [], () => checkDelegation(host, env, cwd));
    }
    await this.#list.run("failures", [], () => Promise.try(() => this.#checkFailures()).catch(asWarning));
  }

  #checkFailures(): Finding {
    const { count, days } = RECENT_FAILURES;
    const since = new Date(Date.now() - days * 24 * 3_600_000).toISOString();
    const rows = latestRows(this.options.env, count, { failed: true }).filter(({ time }) => time > since);
    const censor = (_key: string, value: unknown): unknown => (typeof value === "string" ? this.#censor(value) : value);
    this.#failures = JSON.parse(JSON.stringify(rows), censor) as JournalRow[];
    return setup.describeFailures(this.#failures, days);
  }

  async #checkCli(): Promise<void> {
    const list = this.#list;
    const context = this.#context;
    const onPrint = this.#settings?.backend === "print";
    const toStart: CheckId[] = ["version", "state", "cursor-config"];
    await list.run("cli", [], () => setup.checkCli(context));
    await list.run("version", ["cli", "temp"], () => setup.checkVersion(context));
    await list.run("login", toStart, () => setup.checkLogin(context));
    await list.run("acp", toStart, () => setup.checkHandshake(context).catch(onPrint ? unneeded : toFinding));
    await list.run("models", ["settings", "login"], () => this.#checkModels());
    await list.run("mcp", onPrint ? [] : ["models", "acp"], async () =>
      onPrint
        ? skipped("On print this takes a prompt, so it is left to --live.")
        : setup.checkMcpContact(context, this.#settings!),
    );
  }

  async #checkModels(): Promise<Finding> {
    const { env, limits, signal } = this.#context;
    const settings = this.#settings!;
    const backend = this.#list.hasPassed("acp") ? settings.backend : "print";
    const { cursor } = createEngine({ ...settings, backend }, { env, limits });
    const { models, error } = await cursor.models({ discover: "always", signal });
    if (error) throw error;
    this.#models = models;
    const { family } = findModel({ id: settings.model }, models).choice;
    for (const id of settings.fallbackModels) findModel({ id }, models);
    const found = new Set(models.flatMap(({ aliases = [] }) => aliases.map(({ name }) => name)));
    const dangling = Object.keys(settings.aliases).filter((name) => !found.has(name));
    if (dangling.length > 0) {
      const hint = "Correct the setting `aliases`. `cursorx models` lists the account's models.";
      return warning(`These aliases name no model of the account: ${dangling.join(", ")}.`, hint);
    }
    return passed(`${models.length} on the account, with ${family} among them`);
  }

  async #checkLive(): Promise<void> {
    const obstacle = this.#list.obstacleTo(["models"]);
    const backend = this.#settings?.backend ?? "acp";
    if (obstacle) return skipLiveChecks(this.#checklist(backend), obstacle);
    const results = [await this.#try(backend)];
    if (fellShort(results[0]!)) results.push(await this.#try(backend === "acp" ? "print" : "acp", backend));
    this.#live.recommendation = recommend(results);
  }

  async #try(backend: Backend, instead?: Backend): Promise<BackendResult> {
    const list = this.#checklist(backend);
    if (backend === "acp" && !this.#list.hasPassed("acp")) {
      skipLiveChecks(list, "Skipped, because the ACP handshake failed.");
    } else {
      this.options.onSpending?.(backend, instead);
      const times = await runLiveChecks(list, this.#context, { ...this.#settings!, backend }, this.#models);
      if (times) this.#live.timings = { ...this.#live.timings, [backend]: times };
    }
    return { backend, checks: list.checks };
  }

  #checklist(backend?: Backend): Checklist {
    return new Checklist({
      backend,
      signal: this.#context.signal,
      censor: (text) => this.#censor(text),
      onCheck: (check) => {
        this.#checks.push(check);
        this.options.onCheck?.(check);
      },
    });
  }

  /** Makes a text fit for a public bug report. The home folder, which names the user, becomes `~`. */
  #censor(text: string): string {
    const { env } = this.options;
    const home = new RegExp(String.raw`(?<![\w/\\])${RegExp.escape(foldersOf(env).home)}(?![\w-])`, "g");
    const known = redact(printable(text), [...listSecrets(env, {}), this.#settings?.token ?? ""]).replace(home, "~");
    return PRIVATE.reduce((rest, pattern) => rest.replace(pattern, REDACTED), known);
  }
}

/** Reports the failure of something that turns can do without, such as the journal or git. */
function asWarning(thrown: unknown): Finding {
  return { ...toFinding(thrown), status: "warning" };
}

/** The print backend does without ACP. */
function unneeded(thrown: unknown): Finding {
  return { ...toFinding(thrown), status: "warning", hint: "The print backend does not need it." };
}
