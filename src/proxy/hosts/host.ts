/** What the proxy needs to know of the program that sends a request, beyond its dialect. */
import type { ChatRequest } from "../../bridge/request.ts";
import type { CursorxError } from "../../core/errors.ts";
import type { Message, ToolRole } from "../../core/message.ts";
import type { ModelInfo } from "../../core/model.ts";
import type { ParsedRequest } from "../dialects/dialect.ts";
import { type HttpFailure, httpFailure } from "../failure.ts";

/** A `probe` asks only whether the model exists. A `suggestion` guesses the user's next prompt. Neither reaches Cursor. */
export type RequestKind = ChatRequest["kind"] | "probe" | "suggestion";

export interface HostProfile extends Pick<ChatRequest, "dropsPartialReplies"> {
  /** The host's name in the journal. */
  name: string;
  recognises(request: Request): boolean;
  /** The role of each tool, by its name in lower case. */
  roles: Readonly<Record<string, ToolRole>>;
  /** Roles for names that may mean something else. They apply only where a wrong one cannot cost the host its tool. */
  likelyRoles?: Readonly<Record<string, ToolRole>>;
  /** Whether this part of a user's message is the host's own passing note. */
  isNote(text: string): boolean;
  /** What Cursor cannot take is left out, and not refused. See `Leniency`. */
  lenient?: true;
  /** Removes what would only mislead the model. */
  tidy?(request: ParsedRequest): ParsedRequest;
  /** The host sends an effort whether or not the user chose one, so an effort in the model's id outranks it. */
  alwaysSendsEffort?: true;
  readConversationId?(headers: Headers): string | undefined;
  classify?(headers: Headers, request: ParsedRequest): RequestKind;
  /** Whether the host marks the request as a subagent's. */
  isSubagent?(headers: Headers): boolean;
  purpose?(headers: Headers, request: ParsedRequest): ChatRequest["purpose"];
  /** Finds the project's path, as the first group, in one of the host's notes. */
  directoryPattern?: RegExp;
  /** The user's own words, in the last text of a request for a title. */
  titleSubject?(text: string): string;
  /** The host handles a turn's failure properly only if that comes inside a stream. */
  failsInStream?: true;
  /** The host retries after a body that it cannot parse, and does not mistake an error in a 200 for an answer. */
  retriesBadJson?: true;
  reword?(failure: HttpFailure, place: "status" | "stream"): HttpFailure;
  /** What the host needs in the list of models, beside `data`. */
  catalogue?(families: readonly ModelInfo[]): object;
}

export function wordFailure(host: HostProfile, error: CursorxError, place: "status" | "stream"): HttpFailure {
  const failure = httpFailure(error);
  return host.reword?.(failure, place) ?? failure;
}

export function readUserAgent({ headers }: Request): string {
  return headers.get("user-agent") ?? "";
}

/** Whether `text` is one element with one of these tags, so that none of the user's words can be beside it. */
export function isElement(text: string, tags: readonly string[]): boolean {
  return tags.some((tag) => {
    const end = text.startsWith(`<${tag}>`) ? text.lastIndexOf(`</${tag}>`) : -1;
    return end !== -1 && !text.includes(`<${tag}>`, 1) && text.slice(end + tag.length + 3).trim() === "";
  });
}

/** What stands between two marks, or else all of the text. */
export function between(text: string, opening: string, closing: string): string {
  const start = text.indexOf(opening);
  const end = text.lastIndexOf(closing);
  return start !== -1 && start < end ? text.slice(start + opening.length, end) : text;
}

/** The texts of the last user message. */
export function lastTexts(messages: readonly Message[]): string[] {
  const content = messages.findLast((message) => message.role === "user")?.content ?? [];
  return content.flatMap((part) => (part.type === "text" ? [part.text] : []));
}
