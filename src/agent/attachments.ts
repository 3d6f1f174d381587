import { existsSync } from "node:fs";
import type { ImagePart, Part } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { describeFileError, readBytes, strictText } from "../core/files.ts";
import type { Env } from "../core/folders.ts";
import { attachedFile } from "../cursor/prompts.ts";
import { readDenier } from "../cursor/user-config.ts";
import type { ConversationSetup } from "./setup.ts";

/** A file to attach. */
export interface Attachment {
  /** The file's name as the user wrote it. */
  name: string;
  path: string;
  /** The file's content, if the caller already has it. `path` then serves only the deny rules, and may be empty. */
  content?: Uint8Array;
  onlyImage?: boolean;
  /** The prompt also names the file, so a folder, a PDF or a huge file is left for Cursor's own tools to open. */
  isLink?: boolean;
}

const MAX_TEXT_MB = 1;
const MAX_IMAGE_MB = 20;
/** The limits for all the files of one prompt together. */
const MAX_TOTAL_MB = { text: 8, image: 40 };

/** The first bytes of each format that the models take, read as Latin-1. */
const SIGNATURES: Record<string, RegExp> = {
  "image/png": /^\x89PNG\r\n/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF.{4}WEBP/s,
};

/** Reads the files as text or images. Throws if a Read rule denies one of them, or if together they pass a limit. */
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
    const read = await readAttachment(file).catch((error: unknown) => {
      if (!isLink || !existsSync(path)) throw error;
    });
    if (!read) continue;
    const { part, size } = read;
    totals[part.type] += size;
    if (totals[part.type] > MAX_TOTAL_MB[part.type] * 2 ** 20) {
      throw refusal(name, `one prompt takes ${MAX_TOTAL_MB.text} MB of text and ${MAX_TOTAL_MB.image} MB of images`);
    }
    parts.push(part);
  }
  return parts;
}

/** Loads an image from its path or its bytes. It serves the library, whose caller is not subject to Read rules. */
export async function loadImage(source: string | Uint8Array): Promise<Part> {
  const file =
    typeof source === "string" ? { name: source, path: source } : { name: "The data", path: "", content: source };
  return (await readAttachment({ ...file, onlyImage: true })).part;
}

async function readAttachment({ name, path, content, onlyImage }: Attachment): Promise<{ part: Part; size: number }> {
  const maxBytes = MAX_IMAGE_MB * 2 ** 20;
  const unreadable = (cause: unknown): never => {
    throw new CursorxError("usage", `Cannot read ${name}: ${describeFileError(cause)}.`, { cause });
  };
  const bytes = content ?? (await readBytes(path, maxBytes).catch(unreadable));
  if (bytes.length > maxBytes) throw new CursorxError("usage", `${name} is larger than ${MAX_IMAGE_MB} MB.`);
  const image = asImage(bytes);
  if (onlyImage && !image) throw new CursorxError("usage", `${name} is not a PNG, JPEG, GIF or WebP image.`);
  return { part: image ?? attachedFile(name, decodeText(bytes, name)), size: bytes.length };
}

/** Gives `undefined` if the bytes are no image. A text can begin as a GIF does, but only an image has a zero byte. */
function asImage(bytes: Uint8Array): ImagePart | undefined {
  const head = String.fromCharCode(...bytes.subarray(0, 12));
  const mimeType = Object.keys(SIGNATURES).find((type) => SIGNATURES[type]!.test(head));
  if (!mimeType || !bytes.includes(0)) return undefined;
  return { type: "image", mimeType, data: Buffer.from(bytes).toString("base64") };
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
