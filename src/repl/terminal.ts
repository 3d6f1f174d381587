import type { Env } from "../core/folders.ts";
import type { Style } from "../terminal/style.ts";
import type { Screen } from "./display/screen.ts";
import type { Keyboard } from "./input/keyboard.ts";

/** What every interactive part works through. */
export interface Terminal {
  screen: Screen;
  keyboard: Keyboard;
  style: Style;
  env: Env;
}
