import type { Approve } from "../core/settings.ts";
import { isUnloadable } from "../cursor/failures.ts";
import type { Cursor, Mode, Session, SessionOptions } from "../cursor/session.ts";
import { abortable } from "../cursor/waiting.ts";
import { policyOf } from "./options.ts";
import type { SavedSession } from "./saved-session.ts";

/** What a user may change between turns. */
export interface Choices {
  model: string;
  mode: Mode;
  approve?: Approve;
}

export interface LinkOptions extends Pick<SessionOptions, "cwd" | "credentials" | "mcpServers" | "hooks"> {
  cursor: Cursor;
  readOnly?: boolean;
}

/** A conversation's tie to Cursor: its process while there is one, and Cursor's stored copy of it. */
export class Link {
  copy: SavedSession["cursor"];
  readonly #options: LinkOptions;
  #session: Session | undefined;
  #approve: Approve | undefined;
  #opening: Promise<unknown> | undefined;

  constructor(options: LinkOptions) {
    this.#options = options;
  }

  get session(): Session | undefined {
    return this.#session?.alive ? this.#session : undefined;
  }

  /** A living session with `choices` applied. If Cursor has lost its copy, a new one that has seen nothing. */
  async connect(choices: Choices, signal: AbortSignal): Promise<Session> {
    // A policy is fixed when the process starts.
    if (!this.session || choices.approve !== this.#approve) {
      await this.disconnect();
      signal.throwIfAborted();
      await (this.#opening = this.#open(choices, signal));
    }
    const session = this.#session!;
    await abortable(session.setModel({ id: choices.model }), signal);
    await abortable(session.setMode(choices.mode), signal);
    return session;
  }

  /** Resolves once no process is left, one that was still starting included. */
  async disconnect(): Promise<void> {
    await Promise.allSettled([this.#opening]);
    await this.#session?.close();
  }

  async forget(): Promise<void> {
    const { copy } = this;
    this.copy = undefined;
    if (copy) await this.#options.cursor.forget(copy);
  }

  async #open({ model, mode, approve }: Choices, signal: AbortSignal): Promise<void> {
    const { cursor, readOnly, cwd, credentials, mcpServers, hooks } = this.#options;
    const policy = policyOf(approve, readOnly);
    const options = { cwd, credentials, mcpServers, hooks, model: { id: model }, mode, policy, signal };
    let session = await this.#resume(options);
    if (!session) {
      session = await cursor.open(options);
      this.#session = session;
      await this.forget();
    }
    this.#session = session;
    this.#approve = approve;
    this.copy = { ...session.ref, seen: this.copy?.seen ?? 0 };
  }

  async #resume(options: SessionOptions): Promise<Session | undefined> {
    if (!this.copy?.seen) return undefined;
    const { backend, profile, id } = this.copy;
    try {
      return await this.#options.cursor.open({ ...options, resume: { backend, profile, id } });
    } catch (error) {
      if (isUnloadable(error)) return undefined;
      throw error;
    }
  }
}
