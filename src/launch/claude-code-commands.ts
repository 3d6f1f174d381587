/** Keeps the variables that point Claude Code at the proxy from the commands that the model runs. */
import { join } from "node:path";
import { writePrivate } from "../core/files.ts";
import type { Env } from "../core/folders.ts";
import { type JsonObject, objectOrEmpty } from "../wire/json.ts";

const SECRET = /_(?:KEY|TOKEN|HEADERS)$/;

/**
 * Gives commands the user's own values of these variables, through a script that Claude Code runs before each.
 * The values travel under other names, so that no key is written to disk. Returns what Claude Code needs for that.
 */
export async function restoreForCommands(
  names: string[],
  userEnv: Env,
  settingsFiles: JsonObject[],
  folder: string,
): Promise<Env> {
  const hidesSecrets =
    /^(?:1|true|yes|on)$/i.test(userEnv.CLAUDE_CODE_SUBPROCESS_ENV_SCRUB ?? "") ||
    settingsFiles.some(({ sandbox }) => objectOrEmpty(sandbox).credentials !== undefined);
  // Plain Claude Code never shows commands its login.
  const isHidden = (name: string): boolean => name === "CLAUDE_CODE_OAUTH_TOKEN" || (hidesSecrets && SECRET.test(name));

  const carried: Record<string, string> = {};
  const lines = [...names, "CLAUDE_ENV_FILE"].map((name, index) => {
    const value = userEnv[name];
    const carrier = `CURSORX_KEPT_${index}`;
    if (value === undefined || isHidden(name)) return `unset ${name}`;
    carried[carrier] = value;
    return `export ${name}="$${carrier}"; unset ${carrier}`;
  });
  const script = join(folder, "environment.sh");
  lines.push('if [ -r "${CLAUDE_ENV_FILE-}" ]; then . "$CLAUDE_ENV_FILE"; fi');
  await writePrivate(script, `${lines.join("\n")}\n`);
  return { ...carried, CLAUDE_ENV_FILE: script };
}
