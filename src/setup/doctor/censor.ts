import { type Env, foldersOf } from "../../core/folders.ts";
import { printable } from "../../core/printable.ts";
import { secretsOf } from "../../cursor/credentials.ts";
import { redact } from "../../wire/secrets.ts";

/** Secrets that cursorx cannot know, and an error may quote. */
const PRIVATE = Object.values({
  proxyPassword: /(?<=:\/\/)[^\s/]+(?=@)/g,
  loginToken: /\beyJ[\w-]+\.[\w-]+\.[\w-]*/g,
  emailAddress: /[\p{L}\d._%+'-]+@[\p{L}\d.-]+\.\p{L}{2,}/gu,
  pieceOfBrokenJson: /(?<=Parse error:.*(?:Unexpected|found) )\S{6,}/g,
});

/** Makes a text fit for a public bug report. The home folder, which names the user, becomes `~`. */
export function censored(text: string, env: Env, token = ""): string {
  const home = new RegExp(String.raw`(?<![\w/\\])${RegExp.escape(foldersOf(env).home)}(?![\w-])`, "g");
  const known = redact(printable(text), [...secretsOf(env, {}), token]).replace(home, "~");
  return PRIVATE.reduce((rest, pattern) => rest.replace(pattern, "[redacted]"), known);
}
