export interface TextPart {
  type: "text";
  text: string;
  /** The host's passing note, such as a reminder, and not the user's words. It may be gone from the next request. */
  note?: true;
}

export interface ImagePart {
  type: "image";
  mimeType: string;
  /** Base64. */
  data: string;
}

/** A piece of a prompt, a message or a tool's result. */
export type Part = TextPart | ImagePart;

export function textPart(text: string): TextPart {
  return { type: "text", text };
}

export function isNote(part: Part): part is TextPart & { note: true } {
  return part.type === "text" && part.note === true;
}

/** The text of the parts, one to a line, without the images. */
export function textOf(parts: readonly Part[]): string {
  return parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}
