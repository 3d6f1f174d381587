/** What `cursorx run` needs to know of a program, in order to point it at a private proxy. */
import type { Env } from "../core/folders.ts";
import { withLoopback } from "../wire/no-proxy.ts";
import type { Chat, ProgramMemory } from "./memory.ts";
import type { LaunchModel, ModelMenu } from "./model-menu.ts";
import type { SavedDefaults } from "./saved-defaults.ts";

export interface Program {
  /** The program's name on the PATH, and in the journal. */
  name: string;
  npmPackage?: string;
  /** Matches the path of its file, written with forward slashes. */
  filePattern?: RegExp;
  /** Throws for arguments that would hand the work to another process. `model` is what cursorx's own `-m` names. */
  readArguments(args: readonly string[], model?: string): Intent;
  /** For a program that resumes on the starting model: which of `chats`, latest first, the arguments resume. */
  findResumed?(launch: Pick<Launch, "mode" | "args" | "env" | "cwd">, chats: readonly Chat[]): Chat | undefined;
  /** Points the program at the proxy, by flags and variables alone. */
  configure(launch: Launch): Invocation | Promise<Invocation>;
  /** How the program saves a choice of model, if it does. */
  savedDefaults?: SavedDefaults;
  /** The arguments that resume the latest of this run's chats, which come latest first. */
  resumeArguments?(chatIds: readonly string[], env: Env): string[] | undefined;
}

export interface Intent {
  /** A `local` command, such as `--version`, asks no model. A `tui` is one only in a terminal. */
  mode: "local" | "headless" | "tui";
  /** The model that the arguments name. */
  model?: string;
  /** The arguments without that name. */
  args: readonly string[];
}

export interface Launch extends Omit<Intent, "model"> {
  /** The proxy's URL, without `/v1`. */
  url: string;
  token: string;
  env: Env;
  cwd: string;
  /** A private folder, which is removed when cursorx ends. */
  folder: string;
  menu: ModelMenu;
  model: LaunchModel;
  /** The user named the model, so that model also holds for a resumed chat. */
  named: boolean;
  memory: ProgramMemory;
}

export interface Invocation {
  args: readonly string[];
  /** Laid over the user's environment. `undefined` removes a variable. */
  env: Env;
  /** The file in which the program will save a choice of model. */
  defaultsFile?: string;
  /** The program's turns offer web search, which Cursor must know as it starts. */
  webSearch?: boolean;
  /** Rewrites each line of stdin on its way to the program. */
  filterInput?: (line: string) => string;
}

/** Keeps the requests, and the token in them, away from an HTTP proxy. */
export function withoutHttpProxy(env: Env): Record<string, string> {
  const list = withLoopback(env.no_proxy || env.NO_PROXY);
  return { NO_PROXY: list, no_proxy: list };
}

/** The layer that removes every variable whose name matches one of the patterns. */
export function unsetMatching(env: Env, ...patterns: RegExp[]): Env {
  const names = Object.keys(env).filter((name) => patterns.some((pattern) => pattern.test(name)));
  return Object.fromEntries(names.map((name) => [name, undefined]));
}
