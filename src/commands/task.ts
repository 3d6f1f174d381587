import { setImmediate } from "node:timers/promises";
import { readBackgroundInput } from "../control/background.ts";
import { CursorxError } from "../core/errors.ts";
import { onTermination } from "../core/signals.ts";
import { TaskProcess } from "../tasks/task.ts";
import { defineCommand } from "./shared/command.ts";
import { loadEngine } from "./shared/engine.ts";

/** Started by `startTask`, and not by people. */
export default defineCommand({
  flags: {},
  async run({ env }) {
    const { key } = await readBackgroundInput<{ key: string }>("A task is started by `cursorx -p --detach`.");
    const task = new TaskProcess(env, key, ({ settings, record }) => loadEngine(settings, env, { record }));
    using _signals = onTermination(() => void task.cancel(terminated()));
    await task.run();
    // Whoever asked it to stop is answered first. A follower that is still connected must not keep it here.
    await setImmediate();
    process.exit(0);
  },
});

function terminated(): CursorxError {
  return new CursorxError("cancelled", "The task's process was told to end, as by `kill` or a shutdown.", {
    hint: "It may have done part of its work. Send another message to go on.",
  });
}
