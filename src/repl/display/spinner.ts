import type { Style } from "../../terminal/style.ts";

const GLYPHS = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const FRAME_MS = 80;

/** Times a wait, and redraws the screen until it is disposed of. */
export class Spinner implements Disposable {
  readonly #startedAt = performance.now();
  readonly #timer: Timer;

  constructor(
    private readonly style: Style,
    redraw: () => void,
  ) {
    this.#timer = setInterval(redraw, FRAME_MS);
  }

  line(label: string): string {
    const elapsed = performance.now() - this.#startedAt;
    const glyph = GLYPHS[Math.floor(elapsed / FRAME_MS) % GLYPHS.length]!;
    return `${this.style.paint("cyan", glyph)} ${this.style.paint("dim", `${label} ${duration(elapsed)}`)}`;
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
  }
}

function duration(milliseconds: number): string {
  const seconds = Math.floor(milliseconds / 1000);
  return seconds < 60 ? `${seconds}s` : `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
}
