import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import type { Flags } from "./flags.ts";
import { exitNow } from "./lifetime.ts";

export interface Rules {
  allow: string[];
  deny: string[];
}

export interface Config {
  version: number;
  permissions: Partial<Rules>;
  approvalMode: string;
  autoAcceptWebSearch?: boolean;
  webFetchDomainAllowlist?: string[];
  sandbox?: { readBoundary?: string };
  authInfo?: { email: string; userId: number; authId: string; activeTeamId?: number };
  maxMode?: boolean;
  model?: { modelId: string };
  modelParameters?: Record<string, Record<string, string>>;
}

const FRESH: Config = { version: 1, permissions: { allow: ["Shell(ls)"], deny: [] }, approvalMode: "allowlist" };

/** Where the CLI keeps its files, and the settings in them. */
export class Profile {
  readonly configDir: string;
  readonly #dataDir: string;

  constructor(private readonly flags: Flags) {
    const { CURSOR_CONFIG_DIR, CURSOR_DATA_DIR, XDG_CONFIG_HOME } = process.env;
    const usual = join(homedir(), ".cursor");
    this.configDir = CURSOR_CONFIG_DIR || (XDG_CONFIG_HOME ? join(XDG_CONFIG_HOME, "cursor") : usual);
    this.#dataDir = flags["data-dir"]?.at(-1) || CURSOR_DATA_DIR || usual;
  }

  config(): Config {
    return { ...FRESH, ...readJson<Config>(join(this.configDir, "cli-config.json")) };
  }

  save(changes: Partial<Config> = {}): void {
    writeJson(join(this.configDir, "cli-config.json"), { ...this.config(), ...changes });
  }

  projectFile(cwd: string, ...name: string[]): string {
    return join(this.#dataDir, "projects", cwd.replaceAll(/[^a-zA-Z0-9]+/g, "-").replaceAll(/^-|-$/g, ""), ...name);
  }

  /** The allow lists of `permissions.json` count too. */
  rules(cwd: string): Rules {
    const { allow, deny } = this.#listedRules(cwd);
    const extra = readJson<Record<string, string[]>>(join(this.configDir, "permissions.json"));
    const spelled = (list: string, family: string) => (extra?.[list] ?? []).map((entry) => `${family}(${entry})`);
    return { allow: [...allow, ...spelled("terminalAllowlist", "Shell"), ...spelled("mcpAllowlist", "Mcp")], deny };
  }

  /** A project's lists replace the user's, and a project file with anything else in it is fatal. */
  #listedRules(cwd: string): Rules {
    const path = join(cwd, ".cursor", "cli.json");
    if (this.flags["disable-project-configs"] || !existsSync(path)) {
      return { allow: [], deny: [], ...this.config().permissions };
    }
    const { permissions, ...others } = readJson<{ permissions?: Rules }>(path) ?? {};
    const valid = Array.isArray(permissions?.allow) && Array.isArray(permissions.deny);
    return valid && Object.keys(others).length === 0 ? permissions : exitNow(1, `Invalid project config at ${path}\n`);
  }
}

/** The login does not move with `CURSOR_CONFIG_DIR`. */
export function loginFolder(): string {
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "cursor");
}

/** A file that is missing or damaged counts as absent. */
export function readJson<T>(path: string): T | undefined {
  try {
    return JSON.parse(readFileSync(path, "utf8")) as T;
  } catch {
    return undefined;
  }
}

export function writeJson(path: string, value: unknown): void {
  const draft = `${path}.${process.pid}`;
  writeText(draft, `${JSON.stringify(value, null, 2)}\n`);
  renameSync(draft, path);
}

export function writeText(path: string, text: string, flag: "w" | "a" = "w"): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { flag });
}
