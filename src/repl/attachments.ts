import { isUtf8 } from "node:buffer";
import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { asImage, readAttachment } from "../agent/images.ts";
import type { Part } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { attachedFile } from "../cursor/prompts.ts";

const MAX_TEXT_MB = 1;
const MAX_IMAGE_MB = 20;

/** `@path` at the start of a word. A space in the path is escaped with a backslash, or the path is quoted. */
const MENTION = /(?<=^|[\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))/g;

/** The files that `text` mentions. A mention that names no file, such as `@types/node`, is only text. */
export function attachments(text: string, cwd: string, env: Env): Map<string, Part> {
  const attached = new Map<string, Part>();
  for (const [, quoted, bare = ""] of text.matchAll(MENTION)) {
    const written = quoted ?? bare.replaceAll("\\ ", " ");
    for (const path of [written, written.replace(/[.,;:!?)]+$/, "")]) {
      const file = locate(path, cwd, env);
      const size = sizeOf(file);
      if (size === undefined) continue;
      attached.set(path, attachment(path, file, size));
      break;
    }
  }
  return attached;
}

/** A path as a user types it, where `~/` is their home. */
export function locate(path: string, cwd: string, env: Env): string {
  return path.startsWith("~/") ? join(foldersOf(env).home, path.slice(2)) : resolve(cwd, path);
}

function sizeOf(file: string): number | undefined {
  try {
    const stats = statSync(file);
    return stats.isFile() ? stats.size : undefined;
  } catch {
    // Most words that start with @ are no path at all.
    return undefined;
  }
}

function attachment(path: string, file: string, size: number): Part {
  const refusal = (reason: string): CursorxError =>
    new CursorxError("usage", `Cannot attach ${path}: it is ${reason}.`, {
      hint: "Name it without the @, and Cursor can open it with its own tools.",
    });
  if (size > MAX_IMAGE_MB * 2 ** 20) throw refusal(`over ${MAX_IMAGE_MB} MB`);
  const bytes = readAttachment(file);
  const image = asImage(bytes);
  if (image) return image;
  if (size > MAX_TEXT_MB * 2 ** 20) throw refusal(`over ${MAX_TEXT_MB} MB and no image`);
  if (bytes.includes(0) || !isUtf8(bytes)) throw refusal("neither UTF-8 text nor an image");
  return attachedFile(path, new TextDecoder().decode(bytes));
}
