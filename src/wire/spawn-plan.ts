/** How each platform starts a program: by its whole path, with its arguments intact, and unable to outlive us. */
import { posix, win32 } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { findProgram, systemProgram } from "./programs.ts";
import type { SpawnRequest } from "./runtime.ts";

/** Every descendant inherits this variable, and so can be found after it has left the group and lost its parent. */
export const MARK = "CURSORX_RUN";

/** Prints `marked PID` for each marked process, and `PID PARENT GROUP START` for all. BusyBox's `grep -F` stops at a NUL. */
const PROCESS_TABLE = String.raw`if [ -r /proc/self/environ ]; then
    grep -ls "${MARK}=$0" /proc/[0-9]*/environ | awk -F/ '{ print "marked", $3 }'
    cat /proc/[0-9]*/stat | awk '{ pid = $1; sub(/.*\) /, ""); print pid, $2, $3, $20 }'
  else
    ps -axEww -o pid=,ppid=,pgid=,lstart=,command= |
      awk -v run="$0" 'index($0, "${MARK}=" run) { print "marked", $1 } { print $1, $2, $3, $4 $5 $6 $7 $8 }'
  fi`;

/** An awk program that does to that table what `findStrays` does. It prints each stray as `PID@START`. */
const FIND_STRAYS = `$1 == "marked" { ours[$2] = 1; next }
  { parent[$1] = $2; group[$1] = $3; name[$1] = " " $1 "@" $4 " "; if ($3 == root || index(earlier, name[$1])) ours[$1] = 1 }
  END {
    do {
      found = 0
      for (pid in name) if (!(pid in ours) && (parent[pid] in ours || group[pid] in ours)) found = ours[pid] = 1
    } while (found)
    for (pid in name) if (pid in ours && group[pid] != root) printf "%s", name[pid]
  }`;

/**
 * Forks a watchdog and then becomes the command, so the command never runs unwatched. The watchdog
 * reads descriptor 3, which ends when this process does, however it does. As a member of the group
 * it also keeps the group's id from being reused. `$0` is the mark's value, which the watchdog itself lacks.
 * The command is paused while the table is read, since its exit would hide whose parent it was.
 */
const WATCHDOG = `(
  trap '' TERM
  read -r _ <&3
  kill -s STOP $$
  export PATH=/usr/bin:/bin:$PATH LC_ALL=C
  table() { ${PROCESS_TABLE}; }
  signal() {
    strays=$(table | awk -v root=$$ -v earlier="$strays" '${FIND_STRAYS}')
    for stray in $strays; do kill -s $1 -- -\${stray%@*} || kill -s $1 \${stray%@*}; done
    kill -s $1 -- -$$
  }
  strays=; signal TERM; kill -s CONT $$; sleep 2; signal KILL
) </dev/null >/dev/null 2>&1 &
export ${MARK}="$0"
exec "$@" 3<&-`;

/** `command` is an argv, or a line for the shell. Windows needs no watchdog, since its job ends with us. */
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
