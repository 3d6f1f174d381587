/** What is noted while a turn runs. Events lag behind Cursor, so nothing has one time, but only bounds. */
import type { Transition } from "./file-state.ts";

/** The time within which something happened. */
export interface Span {
  from: number;
  to: number;
}

/** A path as it was found `at` one time. Any number of changes may lie between `before` and `after`. */
export interface Sighting extends Transition, Span {
  at: number;
}

/** A call that can write. It was announced at `began`, and was seen to end at `to`. */
export interface WritingCall extends Span {
  id: string;
  heading: string;
  began: number;
  /** Whether it may have changed files besides its `edits`. */
  isCommand: boolean;
  edits: ReportedEdit[];
}

/** Cursor's word on one file: blobs of its texts, `null` for no file, and unset for what it did not say. */
export interface ReportedEdit {
  path: string;
  before?: string | null;
  after?: string | null;
}

/** An edit by one of the sessions that share a workspace. */
export interface Claim extends Span {
  session: string;
  path: string;
}

let latest = 0;

/** The time in milliseconds. It never repeats, so it also gives the order of what this process notes. */
export function now(): number {
  return (latest = Math.max(Date.now(), latest + 0.001));
}

export function overlap(one: Span, other: Span): boolean {
  return one.from < other.to && other.from < one.to;
}
