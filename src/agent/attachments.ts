import { existsSync } from "node:fs";
import type { Part } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { strictText } from "../core/files.ts";
import type { Env } from "../core/folders.ts";
import { attachedFile } from "../cursor/prompts.ts";
import { readDenier } from "../cursor/user-config.ts";
import { asImage, readAttachment } from "./images.ts";
import type { ConversationSetup } from "./setup.ts";

/** A file to attach. */
export interface Attachment {
  /** As the user wrote it. */
  name: string;
  path: string;
  /** Its content, if the caller has that already. `path` is then only for the rules, and may be empty. */
  content?: Uint8Array;
  onlyImage?: boolean;
  /** The prompt names it too. So a folder, a PDF or a huge file is left out, for Cursor to open with its own tools. */
  isLink?: boolean;
}

const MAX_TEXT_MB = 1;
/** For all the files of one prompt. */
const MAX_TOTAL_MB = { text: 8, image: 40 };

/** Reads the files as text or images. Refuses one that a Read rule denies, and all once they pass a limit. */
export async function attach(
  files: readonly Attachment[],
  { cwd, policy }: Pick<ConversationSetup, "cwd" | "policy">,
  env: Env,
): Promise<Part[]> {
  if (files.length === 0) return [];
  const denies = await readDenier(env, cwd, policy?.deny);
  const parts: Part[] = [];
  const totals = { text: 0, image: 0 };
  for (const file of files) {
    const { name, path, isLink } = file;
    const rule = path && denies(path);
    if (rule) throw new CursorxError("usage", `Cannot attach ${name}: the rule ${rule} denies reading it.`);
    const read = await readPart(file).catch((error: unknown) => {
      if (!isLink || !existsSync(path)) throw error;
    });
    if (!read) continue;
    const { part, size } = read;
    if ((totals[part.type] += size) > MAX_TOTAL_MB[part.type] * 2 ** 20) {
      throw refusal(name, `one prompt takes ${MAX_TOTAL_MB.text} MB of text and ${MAX_TOTAL_MB.image} MB of images`);
    }
    parts.push(part);
  }
  return parts;
}

async function readPart({ name, path, content, onlyImage }: Attachment): Promise<{ part: Part; size: number }> {
  const bytes = content ?? (await readAttachment(path, name));
  const image = asImage(bytes);
  if (onlyImage && !image) throw new CursorxError("usage", `${name} is not a PNG, JPEG, GIF or WebP image.`);
  return { part: image ?? attachedFile(name, decodeText(bytes, name)), size: bytes.length };
}

function decodeText(bytes: Uint8Array, name: string): string {
  if (bytes.length > MAX_TEXT_MB * 2 ** 20) throw refusal(name, `it is over ${MAX_TEXT_MB} MB and no image`);
  if (bytes.includes(0)) throw refusal(name, "it is not UTF-8 text");
  try {
    return strictText(bytes);
  } catch (error) {
    throw refusal(name, messageOf(error));
  }
}

function refusal(name: string, reason: string): CursorxError {
  return new CursorxError("usage", `Cannot attach ${name}: ${reason}.`, {
    hint: "Only name it in the prompt, and Cursor can open it with its own tools.",
  });
}
