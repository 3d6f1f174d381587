import { CursorxError } from "../core/errors.ts";
import { printable } from "../core/printable.ts";
import { findExcess } from "./json-limits.ts";

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The object that `text` holds, or `undefined` for anything else, JSON beyond the limits included. */
export function parseObject(text: string): JsonObject | undefined {
  if (findExcess(text)) return undefined;
  try {
    const value: unknown = JSON.parse(text);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Parses a line of Cursor's output, unless it is noise such as a banner. A message beyond the limits throws. */
export function parseMessage(line: string): JsonObject | undefined {
  // A wrapper may set the window's title, with no newline between that and the first message.
  const message = parseObject(line) ?? (line.includes("\x1b") ? parseObject(printable(line)) : undefined);
  const excess = !message && line.startsWith("{") && findExcess(line);
  if (excess) throw new CursorxError("protocol", `A message from Cursor ${excess}.`);
  return message;
}

export function stringOr<Fallback>(value: unknown, fallback: Fallback): string | Fallback {
  return typeof value === "string" ? value : fallback;
}

export function objectOrEmpty(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

/** The objects in a list, and none if it is no list. */
export function onlyObjects(list: unknown): JsonObject[] {
  return Array.isArray(list) ? list.filter(isObject) : [];
}
