import { addAbortListener } from "node:events";
import { clipped } from "../../terminal/style.ts";
import type { Frame } from "../display/screen.ts";
import type { Terminal } from "../terminal.ts";
import type { Key } from "./keyboard.ts";
import { literal } from "./paste.ts";

const SHOWN_ROWS = 10;
const STEPS: Record<string, number> = { up: -1, "ctrl-p": -1, down: 1, "ctrl-n": 1, tab: 1 };
const HINT = "Up and Down choose · type to filter · Enter picks · Esc goes back";

/** Lets the user pick one of these lines, and resolves to its index, or to `undefined` if they go back. */
export async function pick(terminal: Terminal, lines: string[], signal: AbortSignal): Promise<number | undefined> {
  const { screen, keyboard, style } = terminal;
  const picked = Promise.withResolvers<number | undefined>();
  let filter = "";
  let position = 0;
  const findMatches = (): number[] =>
    lines.flatMap((line, index) => (line.toLowerCase().includes(filter.toLowerCase()) ? index : []));

  const frame = (): Frame => {
    const room = Math.max(1, Math.min(SHOWN_ROWS, screen.rows - 3));
    const top = Math.max(0, position + 1 - room);
    const rows = findMatches()
      .slice(top, top + room)
      .map((index, row) => (top + row === position ? style.paint("cyan", `❯ ${lines[index]}`) : `  ${lines[index]}`));
    const hint = clipped(rows.length > 0 ? HINT : "Nothing matches.", style.columns);
    return { lines: [...rows, style.paint("dim", hint), `› ${filter}`] };
  };
  const press = ({ name, text }: Key): void => {
    const matches = findMatches();
    if (name === "text" || name === "backspace") {
      filter = name === "text" ? filter + literal(text).replace(/\s/g, " ") : filter.replace(/.$/u, "");
      position = 0;
    } else if (name in STEPS) position = Math.max(0, Math.min(matches.length - 1, position + STEPS[name]!));
    else if (["escape", "ctrl-c", "ctrl-d"].includes(name)) return finish(undefined);
    else if ((name === "return" || name === "enter") && matches.length > 0) return finish(matches[position]);
    screen.refresh();
  };

  using held = new DisposableStack();
  const finish = (index: number | undefined): void => {
    held.dispose();
    picked.resolve(index);
  };
  held.use(addAbortListener(signal, () => finish(undefined)));
  held.use(screen.show(frame));
  held.use(keyboard.listen(press));
  while (keyboard.backlog.length > 0 && !held.disposed) press(keyboard.backlog.shift()!);
  return await picked.promise;
}
