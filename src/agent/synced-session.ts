import type { Part } from "../core/content.ts";
import type { ErrorCode } from "../core/errors.ts";
import type { Approve } from "../core/settings.ts";
import type { CatchUp } from "../cursor/prompts.ts";
import type { Mode, Policy, SessionOptions, SessionRef } from "../cursor/session.ts";
import type { Engine } from "../engine/engine.ts";
import type { Launch } from "../engine/launch-key.ts";
import { type ConnectOptions, type PromptSettings, ManagedSession } from "../engine/managed-session.ts";
import type { ToolLoop } from "../engine/tool-loop.ts";
import type { FunctionTools } from "./function-tools.ts";
import type { Hooks } from "./hooks.ts";
import type { SavedSession, SavedTurn } from "./saved-session.ts";
import { messagesOf } from "./transcript.ts";

/** What a user may change between turns. */
export interface Choices {
  model: string;
  mode: Mode;
  approve?: Approve;
}

/** What holds for a whole conversation. */
export interface ConversationSetup extends Pick<SessionOptions, "cwd" | "credentials" | "mcpServers"> {
  engine: Engine;
  /** The front end's name in the journal. */
  host: string;
  id: string;
  policy?: Pick<Policy, "allow" | "deny" | "trust"> & { readOnly?: boolean };
  instructions?: string;
  tools?: FunctionTools;
  hooks?: Hooks;
  /** Keeps a turn open while Cursor watches a background command, for a user who can end it. */
  keepWatching?: boolean;
}

/** Cursor's session for one conversation. Our transcript is the truth, and this a cache that knows what it lacks. */
export class SyncedSession {
  readonly keeper: ManagedSession;
  /** How many of the transcript's turns Cursor's copy is known to hold. */
  seen = 0;
  /** Whether the session that was last readied is that copy, and not a new one beside it. */
  resumed = false;

  constructor(
    readonly setup: ConversationSetup,
    private readonly storage: Pick<Launch, "ephemeral">,
  ) {
    this.keeper = new ManagedSession(setup.engine, { host: setup.host, conversation: setup.id });
  }

  get id(): string {
    return this.keeper.owner.conversation;
  }

  /** Whether the running session is a new one, in place of a copy that held turns. */
  get rebuilding(): boolean {
    return this.seen > 0 && !this.resumed;
  }

  /** What a saved session keeps of it. */
  get saved(): SavedSession["cursor"] {
    return this.keeper.copy && { ...this.keeper.copy, seen: this.seen };
  }

  restore(saved: SavedSession["cursor"], turns: readonly SavedTurn[]): void {
    const { seen = 0, ...copy } = saved ?? {};
    this.seen = seen;
    const failures = turns.slice(seen).flatMap(({ error }) => (error ? [error as ErrorCode] : []));
    this.keeper.setCopy(saved && (copy as SessionRef), failures);
  }

  /** Readies a session for a prompt: the running one, the stored one or a new one. */
  async connect({ model, mode, approve }: Choices, options: ConnectOptions): Promise<void> {
    options.signal?.throwIfAborted();
    const { cwd, credentials, mcpServers, hooks, tools, policy: { allow, deny, trust } = {} } = this.setup;
    const policy = { allow, deny, trust, approve, fenced: this.#fenced };
    const launch = { cwd, credentials, mcpServers, hooks, policy, mode, model: { id: model }, tools: tools?.offered };
    this.resumed = (await this.keeper.connect({ ...launch, ...this.storage }, options)).resumed;
  }

  /** What the connected session lacks of these turns, and of the briefing before them. */
  lacking(turns: readonly SavedTurn[]): CatchUp {
    const { instructions, tools } = this.setup;
    const seen = this.resumed ? this.seen : 0;
    const briefing = {
      instructions: instructions || undefined,
      tools: tools && { fenced: this.#fenced, offered: tools.offered, everyday: tools.offered },
    };
    const messages = messagesOf(turns.slice(seen));
    return {
      ...(seen === 0 && briefing),
      messages,
      interrupted: this.resumed && messages.length > 0,
      contextWindow: this.keeper.session?.model.contextWindow,
    };
  }

  prompt(parts: Part[], settings: PromptSettings): ToolLoop {
    return this.keeper.prompt(parts, { ...settings, retry: true, keepWatching: this.setup.keepWatching });
  }

  get #fenced(): Policy["fenced"] {
    return this.setup.policy?.readOnly ? ["shell", "write"] : [];
  }
}
