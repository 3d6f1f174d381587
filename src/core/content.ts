export interface TextPart {
  type: "text";
  text: string;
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

/** The text of the parts, one to a line, without the images. */
export function textOf(parts: readonly Part[]): string {
  return parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}
