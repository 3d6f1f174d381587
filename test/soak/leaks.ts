/** What cursorx must not leave behind. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ENGINE_LIMITS } from "../../src/engine/limits.ts";
import type { IndexEntry } from "../../src/bridge/session-index.ts";
import { foldersOf } from "../../src/core/folders.ts";
import { profilesFolder } from "../../src/cursor/profile-folders.ts";
import { childrenOf, commandLineOf, descriptorsOf, workingIn } from "../support/process-table.ts";
import type { StandIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { type Check, type Patience, Violation } from "./violation.ts";

export class Leaks {
  /** The profiles that a SIGKILL of cursorx left for the pruning by age. */
  readonly orphans = new Set<string>();

  constructor(
    private readonly cli: StandIn,
    private readonly patience: Patience,
  ) {}

  /** Waits for an idle cursorx to end every Cursor process, and returns the descriptors that it keeps. */
  async atRest(pid: number, allowed = Infinity): Promise<number> {
    await this.#noneSoon("process leak", () => this.#processesBut(pid, childrenOf(pid)));
    await this.#noneSoon("descriptor leak", () => {
      const open = descriptorsOf(pid);
      return open.length > allowed ? [`${open.length} in place of ${allowed}`, ...open] : [];
    });
    // A file that is being written at this moment is not one that it keeps.
    let fewest = Infinity;
    for (let looks = 0; looks < 10; looks++) {
      fewest = Math.min(fewest, descriptorsOf(pid).length);
      await Bun.sleep(20);
    }
    return fewest;
  }

  /** After a stop every profile is a resting session's. A kill may orphan those in use, up to `inUse`. */
  async afterEnd(inUse: number): Promise<void> {
    await this.noneLeft();
    const resting = this.restingProfiles();
    const known = new Set([...resting, ...this.orphans]);
    const orphans = namesIn(profilesFolder(this.cli.env)).filter((name) => !known.has(name));
    if (orphans.length > inUse) throw new Violation("profile leak", `no session owns ${orphans.join(", ")}`);
    if (resting.length > ENGINE_LIMITS.indexSize + inUse) {
      throw new Violation("profile leak", `${resting.length} sessions are kept`);
    }
    for (const name of orphans) this.orphans.add(name);
  }

  /** Waits until no process is left, and then finds no stray file. */
  async noneLeft(): Promise<void> {
    await this.#noneSoon("process leak", () => this.#processesBut());
    const files = [this.cli.workspace, this.cli.env.TMPDIR!].flatMap(namesIn);
    if (files.length > 0) throw new Violation("file leak", files.join(", "));
  }

  restingProfiles(): string[] {
    const index = join(foldersOf(this.cli.env).state, "conversations");
    return namesIn(index)
      .filter((name) => name.endsWith(".json"))
      .flatMap((name) => (JSON.parse(readFileSync(join(index, name), "utf8")) as IndexEntry).ref?.profile ?? []);
  }

  #processesBut(own?: number, children: number[] = []): string[] {
    const others = new Set([...workingIn(this.cli.root), ...children].filter((pid) => pid !== own));
    return [...others].map((pid) => `${pid} ${commandLineOf(pid)}`);
  }

  async #noneSoon(check: Check, find: () => string[]): Promise<void> {
    await until(() => find().length === 0, this.patience(check)).catch(() => {
      throw new Violation(check, find().join(", "));
    });
  }
}

function namesIn(folder: string): string[] {
  return existsSync(folder) ? readdirSync(folder) : [];
}
