import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { Attachment } from "../../agent/attachments.ts";
import { type Env, expandHome } from "../../core/folders.ts";
import { literal } from "./paste.ts";

/** An `@` that is no part of an address, a path or code. A space in the path is escaped, or the path is quoted. */
const MENTION = /(?<![\p{LC}\p{N}_/\\`=])@(?="([^"\n]+)"|((?:\\ |\S){1,1024}))/gu;
/** Where a path may end within a word: at punctuation, or where a script without spaces goes on. */
const PATH_END = /[^\p{L}\p{M}\p{N}./\\_+~ -]|\.+(?![\p{L}\p{N}_./-])|(?<=\w)\p{Lo}/gu;

/** The files that an entry mentions with a typed `@`. A mention that names no file, such as `@types/node`, is only text. */
export function findMentions(text: string, cwd: string, env: Env): Attachment[] {
  return [...text.matchAll(MENTION)].flatMap(([, quoted, bare = ""]) => {
    const word = literal(bare).replaceAll("\\ ", " ");
    const shorter = [...word.matchAll(PATH_END)].map(({ index }) => word.slice(0, index)).reverse();
    const name = (quoted ? [literal(quoted)] : [word, ...shorter]).find((it) => isFile(resolveTyped(it, cwd, env)));
    return name ? [{ name, path: resolveTyped(name, cwd, env) }] : [];
  });
}

/** A path as a user types it, where `~` is their home. */
export function resolveTyped(path: string, cwd: string, env: Env): string {
  return resolve(cwd, expandHome(path, env));
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    // Most words that start with @ are no path at all.
    return false;
  }
}
