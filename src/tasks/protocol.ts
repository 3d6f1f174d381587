/**
 * What a task's process answers over the control channel, beside `ps` and `stop`:
 *
 *     start    StartParams    gives a `StartReply`, or the reason why the task cannot run
 *     attend   AttendParams   stays open, and gets Cursor's requests as questions
 *     cancel                  is answered once the task has ended
 */
import type { Hooks } from "../agent/hooks.ts";
import type { ConversationSpec } from "../agent/open-conversation.ts";
import { call, type Listing, listings } from "../control/channel.ts";
import type { Link } from "../control/link.ts";
import type { Part } from "../core/content.ts";
import type { Env } from "../core/folders.ts";
import type { Settings } from "../core/settings.ts";
import type { JsonSchema } from "../engine/constraints.ts";

/** Begins the `key` of each task's listing. */
export const KEY_PREFIX = "task:";

/** The variable that counts the tasks above a process. Cursor's commands inherit it. */
export const DEPTH = "CURSORX_TASK_DEPTH";

export interface TaskSpec {
  spec: ConversationSpec;
  settings: Settings;
  /** The session's name. Without it, a new session begins. */
  session?: string;
  prompt: Part[];
  schema?: JsonSchema;
  /** The time limit, which counts from when the task has its place. */
  timeoutSeconds?: number;
  /** A refused call puts the answer in doubt. */
  strict?: boolean;
  /** The front end's name in the journal. */
  host?: string;
  /** The file for a recording. */
  record?: string;
  /** Refuses to start in a folder where another turn is writing. */
  alone?: boolean;
}

export interface StartParams extends TaskSpec {
  endsWithStarter?: boolean;
}

export interface StartReply {
  name: string;
  /** What the starter's user should know now. */
  notices: string[];
}

export const HOOK_NAMES = ["onPermission", "onPlan", "onQuestion"] as const;
export type HookName = (typeof HOOK_NAMES)[number];
export type TaskHooks = Pick<Hooks, HookName>;

export interface AttendParams {
  hooks: HookName[];
}

/** Asks an attendant to call one of its hooks. The answer is `{ answer }`. */
export interface HookQuestion {
  hook: HookName;
  subject: unknown;
  conversationId: string;
}

export async function listTasks(env: Env): Promise<Listing[]> {
  return (await listings(env)).filter(({ key }) => key?.startsWith(KEY_PREFIX));
}

/** Gives `undefined` if no process has that key. An abort hangs up. */
export async function callTask(env: Env, key: string, signal?: AbortSignal): Promise<Link | undefined> {
  const listing = (await listings(env)).find((each) => each.key === key);
  return listing && call(listing, signal);
}
