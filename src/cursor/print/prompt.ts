/** Print mode takes text alone, so an image goes as a file in the private profile. */
import { createHash } from "node:crypto";
import { join } from "node:path";
import type { ImagePart, Part } from "../../core/content.ts";
import { writePrivate } from "../../core/files.ts";
import { printable } from "../../core/printable.ts";
import type { Profile } from "../profile.ts";

/** `flag` attaches the file, `read` names it for the read tool, and with `none` the model cannot see it. */
export type ImageRoute = "flag" | "read" | "none";

export interface PrintPrompt {
  text: string;
  /** For `--image`. */
  attached: string[];
  /** A notice for each image that the model will not see. */
  unseen: string[];
}

const EXTENSIONS = new Map([
  ["image/png", "png"],
  ["image/jpeg", "jpg"],
  ["image/gif", "gif"],
  ["image/webp", "webp"],
]);

export async function composePrompt(parts: readonly Part[], route: ImageRoute, profile: Profile): Promise<PrintPrompt> {
  const [attached, unseen]: [string[], string[]] = [[], []];
  const textFor = async ({ mimeType, data }: ImagePart): Promise<string> => {
    const [bytes, extension] = [Buffer.from(data, "base64"), EXTENSIONS.get(mimeType.toLowerCase())];
    if (route === "none" || !extension) {
      const facts = `${printable(mimeType)}, ${bytes.length} bytes`;
      unseen.push(`The model cannot see an image (${facts}): this Cursor CLI has no way to show it in print mode.`);
      return `[An image that cannot be shown to you: ${facts}]`;
    }
    // Named by its content, an image that is sent again takes no more room.
    const name = createHash("sha256").update(bytes).digest("hex").slice(0, 16);
    const file = join(profile.folder, "images", `${name}.${extension}`);
    await writePrivate(file, bytes);
    return route === "read"
      ? `[An image. Read this file to see it: ${file}]`
      : `[Attached image ${attached.push(file)}]`;
  };

  const pieces: string[] = [];
  for (const part of parts) pieces.push(part.type === "text" ? part.text : await textFor(part));
  return { text: pieces.join("\n"), attached, unseen };
}
