/** Reads the blocks of an editor's prompt: words, images, and the files that it embeds or links to. */
import { existsSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type * as acp from "@agentclientprotocol/sdk";
import { attach, type Attachment } from "../agent/attachments.ts";
import type { Conversation } from "../agent/conversation.ts";
import { type Part, textPart } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { shortPath } from "../core/wording.ts";

/** As in `#L1-2` and `:3`. */
const LINE_RANGE = /(?:#L?|:)\d[\dL:-]{0,30}$/;

/** The words come first, with each file named where the user put it, and then the files' contents. */
export async function readEditorPrompt(
  blocks: acp.ContentBlock[],
  { cwd, policy }: Conversation,
  env: Env,
): Promise<Part[]> {
  const files: Attachment[] = [];
  const pieces: string[] = [];
  for (const [index, block] of blocks.entries()) {
    if (block.type === "audio") throw new CursorxError("usage", "Cursor takes no audio.");
    if (block.type === "text") {
      pieces.push(blocks[index - 1]?.type === "text" ? `\n${block.text}` : block.text);
    } else if (block.type === "image") {
      const { name, path } = locateUri(block.uri ?? "", cwd);
      files.push({ name: name || "the image", path, content: Buffer.from(block.data, "base64"), onlyImage: true });
    } else {
      const file = locateUri(block.type === "resource" ? block.resource.uri : block.uri, cwd);
      const next = blocks[index + 1];
      const before = /\S$/.test(pieces.findLast(Boolean) ?? "") ? " " : "";
      const after = next?.type === "text" && /^[\p{L}\p{N}]/u.test(next.text) ? " " : "";
      pieces.push(`${before}@${file.name}${after}`);
      if (block.type === "resource") files.push({ ...file, content: readResource(block.resource) });
      else if (file.path) files.push({ ...file, isLink: true });
    }
  }
  const words = pieces.join("");
  const parts = [...(words.trim() ? [textPart(words)] : []), ...(await attach(files, { cwd, policy }, env))];
  if (parts.length === 0) throw new CursorxError("usage", "The prompt is empty.");
  return parts;
}

/** What a URI is called in the prompt, with any range of lines, and its path if it is a file of this machine. */
function locateUri(uri: string, cwd: string): Pick<Attachment, "name" | "path"> {
  const locate = (path: string, lines = ""): Pick<Attachment, "name" | "path"> => ({
    name: shortPath(path, cwd) + lines,
    path: existsSync(path) ? path : path.replace(LINE_RANGE, ""),
  });
  // Some editors send a bare path, or put `file://` before one without encoding it.
  const literal = locate(uri && resolve(cwd, uri.replace(/^file:\/\//, "")));
  const url = isAbsolute(uri) ? null : URL.parse(uri);
  if (!url || existsSync(literal.path)) return literal;
  // Zed may put a path in the query of a scheme of its own.
  if (url.protocol !== "file:")
    return { name: uri, path: (url.protocol === "zed:" && url.searchParams.get("path")) || "" };
  try {
    return locate(fileURLToPath(url), url.hash);
  } catch (cause) {
    throw new CursorxError("usage", `${uri} names no file of this machine.`, { cause });
  }
}

function readResource(resource: acp.EmbeddedResourceResource): Uint8Array {
  return "text" in resource ? Buffer.from(resource.text) : Buffer.from(resource.blob, "base64");
}
