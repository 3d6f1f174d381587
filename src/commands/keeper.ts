import type { ConversationSpec } from "../agent/open-conversation.ts";
import { readBackgroundInput } from "../control/background.ts";
import type { Settings } from "../core/settings.ts";
import { onTermination } from "../core/signals.ts";
import type { KeeperInput } from "../keeper/finder.ts";
import { Keeper } from "../keeper/keeper.ts";
import { defineCommand } from "./shared/command.ts";
import { loadEngine } from "./shared/engine.ts";

/** What a keeper is started with and found by. The model and the mode are left out, since Cursor can switch them. */
export interface KeeperSetup extends Omit<ConversationSpec, "defaults" | "asked"> {
  settings: Settings;
}

/** Started by `repl --warm`, and not by people. */
export default defineCommand({
  flags: {},
  async run({ env }) {
    const input = await readBackgroundInput<KeeperInput<KeeperSetup>>(
      "A keeper is started by `cursorx repl -p --warm`.",
    );
    const { settings, cwd, save } = input.fixed;
    const engine = await loadEngine(settings, env);
    const keeper = new Keeper({ key: input.key, cwd, save, engine });
    using _signals = onTermination(() => void keeper.stop());
    await keeper.run();
    // A command that has stopped reading would otherwise keep it here.
    process.exit(0);
  },
});
