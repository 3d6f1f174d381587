/**
 * How each platform starts a program: by its whole path, with its arguments intact, and so that it cannot outlive us.
 */
import { posix, win32 } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { findProgram, systemProgram } from "./programs.ts";
import type { SpawnRequest } from "./runtime.ts";

/** Every descendant inherits this variable, and so can be found after it has left the group and lost its parent. */
export const MARK = "CURSORX_RUN";

/**
 * Forks a watchdog and then becomes the command, so the command never runs unwatched. The watchdog
 * reads descriptor 3, which ends when this process does, however it does. As a member of the group
 * it also keeps the group's id from being reused. `$0` is the mark's value, which the watchdog itself lacks.
 */
const WATCHDOG = `(
  trap '' TERM
  read -r _ <&3
  PATH=/usr/bin:/bin:$PATH
  marked() {
    if [ -r /proc/self/environ ]; then grep -lsF "${MARK}=$0" /proc/[0-9]*/environ | cut -d/ -f3
    else ps -axEww -o pid=,command= | awk -v run="$0" 'index($0, "${MARK}=" run) { print $1 }'; fi
  }
  signal() { for pid in $(marked); do [ $pid = $$ ] || kill -s $1 -- -$pid || kill -s $1 $pid; done; kill -s $1 -- -$$; }
  signal TERM; sleep 2; signal KILL
) </dev/null >/dev/null 2>&1 &
export ${MARK}="$0"
exec "$@" 3<&-`;

/**
 * `command` is an argv, or a line for the shell. Windows needs no watchdog: the runtime has a job that ends with us.
 */
export function spawnPlan(
  command: string[] | string,
  env: Env,
  run: string,
  platform = process.platform,
): Omit<SpawnRequest, "cwd"> {
  if (platform === "win32") return { env, lifeline: false, ...windowsPlan(command, env) };
  const argv = typeof command === "string" ? ["/bin/sh", "-c", command] : withWholePath(command, env, platform);
  return { argv: ["/bin/sh", "-c", WATCHDOG, run, ...argv], env, lifeline: true };
}

function windowsPlan(command: string[] | string, env: Env): { argv: string[]; env?: Env; verbatim?: true } {
  if (typeof command === "string") {
    const argv = [systemProgram("cmd.exe"), "/d", "/v:off", "/s", "/c", `"${command}"`];
    // Else cmd.exe would look for the line's programs in the project first.
    return { argv, env: { ...env, NoDefaultCurrentDirectoryInExePath: "1" }, verbatim: true };
  }
  const argv = withWholePath(command, env, "win32");
  const script = /\.(cmd|bat|ps1)$/i.exec(argv[0]!)?.[1]?.toLowerCase();
  if (!script) return { argv };

  const fragile = argv.find((word) => (script === "ps1" ? /["\r\n]/ : /["%\r\n]/).test(word));
  if (fragile !== undefined) {
    const message = `The script ${argv[0]} would garble the argument ${JSON.stringify(fragile)}.`;
    const hint = "Install the Cursor CLI again from https://cursor.com/cli, so that it has its `versions` folder.";
    throw new CursorxError("cli_missing", message, { hint });
  }
  if (script !== "ps1") return windowsPlan(argv.map(quoted).join(" "), env);
  const powerShell = systemProgram("WindowsPowerShell\\v1.0\\powershell.exe");
  return { argv: [powerShell, "-NoProfile", "-ExecutionPolicy", "Bypass", "-File", ...argv] };
}

/** Backslashes at the end are doubled, or they would escape the closing quote. */
function quoted(word: string): string {
  return `"${word.replace(/\\+$/, "$&$&")}"`;
}

function withWholePath([program = "", ...args]: string[], env: Env, platform: NodeJS.Platform): string[] {
  const bare = (platform === "win32" ? win32 : posix).basename(program) === program;
  const whole = bare ? findProgram(program, env, platform) : program;
  if (!whole) throw new CursorxError("cli_missing", `There is no program ${program} on the PATH.`);
  return [whole, ...args];
}
