import { isDeepStrictEqual } from "node:util";
import type { Part } from "../core/content.ts";
import { isUnloadable } from "../cursor/failures.ts";
import type { Session, SessionRef } from "../cursor/session.ts";
import { abortable } from "../cursor/waiting.ts";
import { CursorProcess } from "./cursor-process.ts";
import type { Engine } from "./engine.ts";
import { digestOfLaunch, type Launch } from "./launch-key.ts";
import { ToolLoop } from "./tool-loop.ts";

/** Keeps one conversation's session: running, stored by Cursor, or nowhere yet. Its calls must not overlap. */
export class SessionKeeper {
  /** Cursor's stored copy of the conversation. */
  copy: SessionRef | undefined;
  #process: CursorProcess | undefined;

  constructor(private readonly engine: Engine) {}

  /** The last session that was opened, which may have died since. */
  get session(): Session | undefined {
    return this.#process?.session;
  }

  /** Readies a session for a prompt: the running one, the stored one, or else a new one. */
  async connect(launch: Launch, { signal }: { signal: AbortSignal }): Promise<{ blank: boolean }> {
    const key = digestOfLaunch(launch);
    let blank = false;
    if (!this.#process || !serves(this.#process, launch, key)) {
      await this.disconnect();
      this.#process = await this.#load(launch, key, signal);
      blank = !this.#process;
      if (blank) await this.forget();
      this.#process ??= await CursorProcess.start(this.engine, launch, key, { signal });
    }
    this.#process.endpoint.tools = launch.tools ?? [];
    await abortable(this.#process.session.setModel(launch.model), signal);
    return { blank };
  }

  prompt(parts: readonly Part[]): ToolLoop {
    return new ToolLoop(this.#process!, parts, this.engine.limits);
  }

  /** Ends the process. A session that is not the `copy` is deleted. */
  async disconnect(): Promise<void> {
    const process = this.#process;
    this.#process = undefined;
    await process?.close();
    if (process && process.session.ref.profile !== this.copy?.profile)
      await this.engine.cursor.forget(process.session.ref);
  }

  /** Ends the process, and deletes Cursor's copy. */
  async forget(): Promise<void> {
    await this.disconnect();
    const { copy } = this;
    this.copy = undefined;
    if (copy) await this.engine.cursor.forget(copy);
  }

  async #load(launch: Launch, key: string, signal: AbortSignal): Promise<CursorProcess | undefined> {
    try {
      return this.copy && (await CursorProcess.start(this.engine, launch, key, { resume: this.copy, signal }));
    } catch (error) {
      if (isUnloadable(error)) return undefined;
      throw error;
    }
  }
}

/** Cursor lists the tools only once. */
function serves({ session, endpoint, spoiled, key }: CursorProcess, { tools = [] }: Launch, wanted: string): boolean {
  return session.alive && !spoiled && key === wanted && (!endpoint.listed || isDeepStrictEqual(endpoint.tools, tools));
}
