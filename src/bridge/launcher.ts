import type { Cursor } from "../cursor/session.ts";
import { CursorProcess } from "../engine/cursor-process.ts";
import { Engine } from "../engine/engine.ts";
import type { Launch } from "../engine/launch-key.ts";
import type { EngineLimits } from "../engine/limits.ts";

export class Launcher {
  constructor(
    private readonly cursor: Cursor,
    private readonly limits: EngineLimits,
  ) {}

  open(launch: Launch, _seat: unknown, signal: AbortSignal): Promise<CursorProcess> {
    return CursorProcess.start(new Engine({ cursor: this.cursor, env: {}, limits: this.limits }), launch, "", {
      signal,
    });
  }

  async close(): Promise<void> {}
}
