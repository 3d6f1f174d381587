import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CursorxError } from "../../core/errors.ts";
import type { Env } from "../../core/folders.ts";
import { systemProgram } from "../../wire/programs.ts";
import { afterEditing, literal } from "./paste.ts";

/** Lets the user edit `text` in their own editor. It blocks, so that nothing else reads or draws meanwhile. */
export function editExternally(text: string, env: Env): string {
  const windows = process.platform === "win32";
  const editor = env.VISUAL || env.EDITOR || (windows ? `"${systemProgram("notepad.exe")}"` : "vi");
  const folder = mkdtempSync(join(tmpdir(), "cursorx-"));
  const path = join(folder, "prompt.md");
  try {
    writeFileSync(path, literal(text), { mode: 0o600 });
    // The variable is a command line, as in `code --wait`.
    const argv = windows
      ? [systemProgram("cmd.exe"), "/d", "/s", "/c", `"${editor} "${path}""`]
      : ["/bin/sh", "-c", `${editor} "$1"`, "sh", path];
    const stdio: ["inherit", "inherit", "inherit"] = ["inherit", "inherit", "inherit"];
    // Without this, cmd.exe would look for the editor in the workspace first.
    const guarded = { ...env, NoDefaultCurrentDirectoryInExePath: "1" };
    const { success } = Bun.spawnSync(argv, { env: guarded, stdio, windowsVerbatimArguments: true });
    if (!success) {
      throw new CursorxError("failed", `The editor (${editor}) failed, so the prompt is unchanged.`, {
        hint: "$VISUAL or $EDITOR chooses another.",
      });
    }
    return afterEditing(text, new TextDecoder().decode(readFileSync(path)).trimEnd());
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
