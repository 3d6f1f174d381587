import { parse } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Settings } from "../core/settings.ts";
import { onTermination } from "../core/signals.ts";
import type { ServerOptions } from "../mcp/server.ts";
import { runsUnderCursor } from "../wire/process-tree.ts";
import { defineCommand, parseCount, parseTimeout } from "./shared/command.ts";
import { CONVERSATION_FLAGS, createSpec } from "./shared/conversation-flags.ts";
import { BUDGET_FLAGS, loadFlagSettings } from "./shared/cursor-flags.ts";
import { loadEngine } from "./shared/engine.ts";
import { log, reportError } from "./shared/messages.ts";

// Each tool has its own mode.
const { mode: _mode, ...POLICY_FLAGS } = CONVERSATION_FLAGS;

export default defineCommand({
  flags: {
    ...POLICY_FLAGS,
    "read-only": { type: "boolean", description: "Refuse delegate and apply" },
    cwd: { type: "string", valueHint: "dir", description: "The project (default: the one that the host runs in)" },
    timeout: { type: "string", valueHint: "seconds", description: "Give up on a task after this long" },
    wait: { type: "string", valueHint: "seconds", description: "Return `running` from a call after this long" },
    ...BUDGET_FLAGS,
  },

  async run({ flags, env }) {
    const readSettings = (): Promise<Settings> => loadFlagSettings(flags, env);
    const settings = await readSettings();
    const { cwd, policy } = createSpec({ ...flags, cwd: flags.cwd ?? (env.CLAUDE_PROJECT_DIR || ".") }, settings, env);
    if (flags.cwd === undefined && cwd === parse(cwd).root) {
      throw new CursorxError("usage", "The host started cursorx mcp in the root directory, which is no project.", {
        hint: "Give it --cwd.",
      });
    }
    const timeoutSeconds = parseTimeout(flags.timeout);
    const waitSeconds = parseCount("--wait", flags.wait, 1);
    if (process.stdin.isTTY)
      log.info("This serves an agent over stdio, as after `claude mcp add cursor -- cursorx mcp`. Ctrl-C ends it.");

    const { serveAgent } = await import("../mcp/server.ts");
    const stopped = new AbortController();
    using _ = onTermination(() => stopped.abort());
    let options: ServerOptions | undefined;
    if (!(await runsUnderCursor(env))) {
      const models = await (await loadEngine(settings, env)).cursor.models({ discover: "never" });
      const patienceMs = waitSeconds && waitSeconds * 1000;
      options = { env, cwd, policy, timeoutSeconds, readSettings, models, patienceMs };
    }
    const failure = await serveAgent(options, stopped.signal).then(
      () => undefined,
      (thrown: unknown) => CursorxError.from(thrown),
    );
    if (failure) reportError(failure);
    // The host has gone, and following the tasks that run on would keep this process alive.
    process.exit(failure ? 1 : 0);
  },
});
