/** Changes single top-level keys in another program's settings, and leaves every other byte as it is. */
import { applyEdits, modify } from "jsonc-parser/lib/esm/main.js";
import { parseConfig } from "../core/config-file.ts";
import { type JsonObject, objectOrEmpty } from "../wire/json.ts";

export interface ConfigFormat {
  /** Throws for text that is not valid. */
  parse(text: string): JsonObject;
  /** A value of `undefined` removes the key. */
  set(text: string, key: string, value: unknown): string;
}

export const JSON_FORMAT: ConfigFormat = {
  parse: (text) => objectOrEmpty(parseConfig(text)),
  set: (text, key, value) =>
    applyEdits(text, modify(text, [key], value, { formattingOptions: { insertSpaces: true, tabSize: 2 } })),
};

/** `set` takes only strings, which are the same in JSON and in TOML. */
export const TOML_FORMAT: ConfigFormat = {
  parse: (text) => objectOrEmpty(Bun.TOML.parse(text)),

  set(text, key, value) {
    const old = TOML_FORMAT.parse(text);
    const literal = JSON.stringify(value);
    if (!Object.hasOwn(old, key)) return `${key} = ${literal}${text.includes("\r\n") ? "\r\n" : "\n"}${text}`;

    const assignment = new RegExp(
      String.raw`^([ \t]*["']?${key}["']?[ \t]*=[ \t]*)(?:"[^"]*"|'[^']*')(.*\r?\n?)`,
      "gm",
    );
    // Such a line may also stand in a table or inside a long string. Only the parser can tell.
    for (const { 0: line, 1: before, 2: after, index } of text.matchAll(assignment)) {
      const newLine = value === undefined ? "" : `${before}${literal}${after}`;
      const edited = text.slice(0, index) + newLine + text.slice(index + line.length);
      if (Bun.deepEquals(TOML_FORMAT.parse(edited), { ...old, [key]: value })) return edited;
    }
    throw new Error(`it has no line that sets ${key}`);
  },
};
