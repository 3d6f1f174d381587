import { CursorxError } from "../../core/errors.ts";
import type { Exit } from "../../wire/child.ts";

/** What a build of the CLI turned out not to take. Flags come and go, and an unknown one is fatal. */
export class Build {
  /** Flags, and names in `--allowed-tools`. */
  readonly #refused = new Set<string>();

  takes(word: string): boolean {
    return !this.#refused.has(word);
  }

  /** Whether the process refused any of `args`, as it does before it sends a prompt. */
  learnFrom({ stderr }: Exit, args: string[]): boolean {
    const flag = /unknown option '(--[\w-]+)/.exec(stderr)?.[1];
    const tools = /Invalid --allowed-tools value\(s\): ([\w, ]+)/.exec(stderr)?.[1]?.split(/, */);
    const words = args.flatMap((arg) => arg.split(","));
    const refused = (flag ? [flag] : (tools ?? [])).filter((word) => words.includes(word));
    for (const word of refused) this.#refused.add(word);
    return refused.length > 0;
  }

  /** Returns `flag`, for a run that cannot go on without it. `need` completes "which …". */
  require(flag: string, need: string, code: CursorxError["code"] = "protocol"): string {
    if (this.takes(flag)) return flag;
    throw new CursorxError(code, `This Cursor CLI has no ${flag}, which ${need}.`, {
      hint: "Run `cursor-agent update`, or use the acp backend.",
    });
  }
}
