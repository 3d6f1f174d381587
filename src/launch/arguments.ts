/** Reads another program's command line, as far as a launcher has to. What follows `--` is never an option. */
import { CursorxError } from "../core/errors.ts";

/** Takes an option and its value out. If it is given twice, the last counts. */
export function takeOption(all: readonly string[], ...names: string[]): { value?: string; args: string[] } {
  const args: string[] = [];
  const end = beforeDashes(all).length;
  let value: string | undefined;
  for (let index = 0; index < end; index++) {
    const arg = all[index]!;
    const attached = names.map((name) => attachedValue(arg, name)).find(Boolean);
    if (attached) value = attached;
    else if (names.includes(arg) && index + 1 < end) value = all[++index];
    else args.push(arg);
  }
  return { value, args: [...args, ...all.slice(end)] };
}

export function hasOption(args: readonly string[], ...names: string[]): boolean {
  return findOption(args, names) !== undefined;
}

/** Whether the program would only print its help or its version. After an option, the word may be that one's value. */
export function asksForHelp(args: readonly string[], shortVersion: string): boolean {
  const words = ["-h", "--help", "--version", shortVersion];
  return beforeDashes(args).some((arg, index) => words.includes(arg) && !args[index - 1]?.startsWith("-"));
}

/** The subcommands and other words that are neither options nor the values of `valueOptions`. */
export function findOperands(args: readonly string[], valueOptions: RegExp): string[] {
  return beforeDashes(args).filter((arg, index) => !arg.startsWith("-") && !valueOptions.test(args[index - 1] ?? ""));
}

/** Refuses a command or an option that hands the work to another process, since the proxy ends with this one. */
export function refuseHandOff(command: string | undefined, args: readonly string[], handOffs: string[]): void {
  const options = handOffs.filter((word) => word.startsWith("-"));
  const word = handOffs.find((each) => each === command) ?? findOption(args, options);
  if (word === undefined) return;
  throw new CursorxError("usage", `\`${word}\` hands the work to another process, which cursorx run cannot serve.`, {
    hint: 'For a task that runs in the background, use `cursorx -p --detach "TASK"`.',
  });
}

function findOption(args: readonly string[], names: string[]): string | undefined {
  return names.find((name) => beforeDashes(args).some((arg) => arg === name || arg.startsWith(`${name}=`)));
}

/** The value in `--name=value` or `-nvalue`. A word with spaces is more likely a prompt. */
function attachedValue(arg: string, name: string): string | undefined {
  if (arg.startsWith(`${name}=`)) return arg.slice(name.length + 1);
  return name.length === 2 && arg.startsWith(name) && !/\s/.test(arg) ? arg.slice(2) : undefined;
}

function beforeDashes(args: readonly string[]): readonly string[] {
  return args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
}
