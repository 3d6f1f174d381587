import type { Env } from "../../core/folders.ts";
import type { ModelInfo } from "../../core/model.ts";
import { type Backend, loadSettings, type Settings } from "../../core/settings.ts";
import { VERSION } from "../../core/version.ts";
import { createCursor } from "../../cursor/cursor.ts";
import type { Host } from "../host-files.ts";
import { censored } from "./censor.ts";
import { type Check, type CheckId, type Finding, passed, skipped } from "./check.ts";
import { Checklist, findingOf } from "./checklist.ts";
import { checkCli, checkHandshake, checkLogin, checkMcpContact, checkVersion } from "./cli-checks.ts";
import { type Context, DEFAULT_LIMITS } from "./context.ts";
import { checkCursorConfig, checkHost, checkStateFolder, checkTempFolder, describeSettings } from "./file-checks.ts";
import { fellShort, recommend, type Recommendation, type Standing } from "./recommendation.ts";
import type { Timings } from "./stopwatch.ts";
import { choiceAmong, noteTheRest, Trial } from "./trial.ts";

export interface DoctorOptions {
  env: Env;
  /** Where to look for a project's host files and Cursor configuration. */
  cwd: string;
  /** The file that `install` would write. */
  hostFileText: (host: Host) => Promise<string>;
  flags?: { backend?: Backend; model?: string };
  /** Also runs the checks that spend prompts. */
  live?: boolean;
  limits?: Partial<Context["limits"]>;
  /** Ends the run early, with a report of what was found until then. */
  signal?: AbortSignal;
  onCheck?: (check: Check) => void;
  /** Called before any prompt is spent on `backend`. `instead` is the one that fell short. */
  onTrial?: (backend: Backend, instead?: Backend) => void;
}

export interface Report {
  /** No check failed, and the run was not interrupted. */
  ok: boolean;
  interrupted: boolean;
  cursorx: { version: string; platform: string; arch: string };
  checks: Check[];
  timings?: Partial<Record<Backend, Timings>>;
  recommendation?: Recommendation;
}

/** Whatever is broken ends up in the report. Nothing in it, or given to `onCheck`, holds a secret. */
export async function examine(options: DoctorOptions): Promise<Report> {
  return new Examination(options).run();
}

class Examination {
  readonly #context: Context;
  readonly #checks: Check[] = [];
  readonly #setup: Checklist;
  readonly #live: Pick<Report, "timings" | "recommendation"> = {};
  #settings: Settings | undefined;
  #models: ModelInfo[] = [];

  constructor(private readonly options: DoctorOptions) {
    const { env, limits, signal = new AbortController().signal } = options;
    this.#context = { env, signal, limits: { ...DEFAULT_LIMITS, ...limits } };
    this.#setup = this.#checklist();
  }

  async run(): Promise<Report> {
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
      ...this.#live,
    };
  }

  async #checkFiles(): Promise<void> {
    const { env, cwd, flags, hostFileText } = this.options;
    await this.#setup.run("settings", [], async () => {
      this.#settings = await loadSettings(env, flags);
      return describeSettings(this.#settings, env);
    });
    await this.#setup.run("cursor-config", [], () => checkCursorConfig(env, cwd));
    await this.#setup.run("state", [], () => checkStateFolder(env));
    await this.#setup.run("temp", [], () => checkTempFolder(env));
    for (const host of ["pi", "opencode"] as const) {
      await this.#setup.run(host, [], () => checkHost(host, env, cwd, () => hostFileText(host)));
    }
  }

  async #checkCli(): Promise<void> {
    const [list, context] = [this.#setup, this.#context];
    const onPrint = this.#settings?.backend === "print";
    const toStart: CheckId[] = ["version", "state", "cursor-config"];
    await list.run("cli", [], () => checkCli(context));
    await list.run("version", ["cli", "temp"], () => checkVersion(context));
    await list.run("login", toStart, () => checkLogin(context));
    await list.run("acp", toStart, () => checkHandshake(context).catch(onPrint ? unneeded : findingOf));
    await list.run("models", ["settings", "login"], () => this.#checkModels());
    await list.run("mcp", onPrint ? [] : ["models", "acp"], async () =>
      onPrint ? skipped("On print this takes a prompt, so it is left to --live.") : checkMcpContact(context),
    );
  }

  async #checkModels(): Promise<Finding> {
    const { env, limits, signal } = this.#context;
    const { backend, model } = this.#settings!;
    const cursor = createCursor({ env, limits, backend: this.#setup.hasPassed("acp") ? backend : "print" });
    const { models, error } = await cursor.models({ discover: "always", signal });
    if (error) throw error;
    this.#models = models;
    const { family } = choiceAmong(models, model);
    return passed(`${models.length} on the account, with ${family} among them`);
  }

  async #checkLive(): Promise<void> {
    const obstacle = this.#setup.obstacleTo(["models"]);
    const backend = this.#settings?.backend ?? "acp";
    if (obstacle) return noteTheRest(this.#checklist(backend), skipped(obstacle));
    const standings = [await this.#try(backend)];
    if (fellShort(standings[0]!)) standings.push(await this.#try(backend === "acp" ? "print" : "acp", backend));
    this.#live.recommendation = recommend(standings);
  }

  async #try(backend: Backend, instead?: Backend): Promise<Standing> {
    const list = this.#checklist(backend);
    if (backend === "acp" && !this.#setup.hasPassed("acp")) {
      noteTheRest(list, skipped("Skipped, because the ACP handshake failed."));
    } else {
      this.options.onTrial?.(backend, instead);
      const trial = new Trial(list, this.#context, { backend, model: this.#settings!.model, models: this.#models });
      await trial.run();
      if (trial.timings) this.#live.timings = { ...this.#live.timings, [backend]: trial.timings };
    }
    return { backend, checks: list.checks };
  }

  #checklist(backend?: Backend): Checklist {
    return new Checklist({
      backend,
      signal: this.#context.signal,
      censor: (text) => censored(text, this.options.env, this.#settings?.token),
      onCheck: (check) => {
        this.#checks.push(check);
        this.options.onCheck?.(check);
      },
    });
  }
}

/** The print backend does without ACP. */
function unneeded(thrown: unknown): Finding {
  return { ...findingOf(thrown), status: "warning", hint: "The print backend does not need it." };
}
