import { SessionStore } from "../agent/session-store.ts";
import { onTermination } from "../core/signals.ts";
import { defineCommand } from "./shared/command.ts";
import { CONVERSATION_FLAGS, createSpec } from "./shared/conversation-flags.ts";
import { BUDGET_FLAGS, CURSOR_FLAGS } from "./shared/cursor-flags.ts";
import { preparer } from "./shared/engine.ts";
import { log } from "./shared/messages.ts";

export default defineCommand({
  flags: {
    ...CONVERSATION_FLAGS,
    ...BUDGET_FLAGS,
    ...CURSOR_FLAGS,
    login: { type: "boolean", description: "Only sign in. An editor runs this in its terminal" },
  },

  async run({ flags, env }) {
    const { default: login, openBrowser } = await import("./login.ts");
    if (flags.login) return login.run({ flags: {}, operands: [], env });

    const prepare = preparer(flags, env);
    const { settings, cursor } = await prepare();
    // A bad flag ends the command now, where its user can read why.
    createSpec(flags, settings, env);
    if (process.stdin.isTTY)
      log.info("This serves an editor over stdio, so put it in your editor's settings. Ctrl-C ends it.");

    const { serveEditor } = await import("../acp/server.ts");
    const stopped = new AbortController();
    using _ = onTermination(() => stopped.abort());
    process.stdout.on("error", () => stopped.abort());
    const store = new SessionStore(env);
    await serveEditor(Bun.stdin.stream(), process.stdout, {
      env,
      store,
      cursor,
      signal: stopped.signal,
      async context(cwd) {
        const { settings, engine } = await prepare();
        return { spec: createSpec({ ...flags, cwd }, settings, env), engine, store };
      },
      showLoginLink(url) {
        log.info(`Open this link to sign in: ${url}`);
        if (!env.NO_OPEN_BROWSER) openBrowser(url, env);
      },
    });
    // Output that the editor no longer reads would keep the process alive.
    if (stopped.signal.aborted) process.exit(0);
    return 0;
  },
});
