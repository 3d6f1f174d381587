import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isatty } from "node:tty";
import { CursorxError } from "../core/errors.ts";
import { type Env, requireDirectory } from "../core/folders.ts";
import { choicesIn } from "../core/model-choices.ts";
import type { ModelInfo } from "../core/model.ts";
import { accountStatus } from "../cursor/account.ts";
import type { Cursor } from "../cursor/session.ts";
import { CLAUDE_PROGRAM } from "../launch/claude-code.ts";
import { CODEX_PROGRAM } from "../launch/codex.ts";
import { commandOf, runProgram } from "../launch/program.ts";
import { choiceNamed, withoutProvider } from "../proxy/models.ts";
import { startProxy } from "../proxy/server.ts";
import { newToken } from "../proxy/token.ts";
import { prepareBridge } from "./proxy.ts";
import { defineCommand } from "./shared/command.ts";
import { BUDGET_FLAGS, CURSOR_FLAGS } from "./shared/cursor-flags.ts";

const PROGRAMS = [CODEX_PROGRAM, CLAUDE_PROGRAM];

export default defineCommand({
  flags: {
    model: { type: "string", short: "m", valueHint: "id", description: "The model to start with" },
    ...BUDGET_FLAGS,
    ...CURSOR_FLAGS,
  },
  operands: {
    name: "program",
    description: "codex or claude. Its own arguments follow --",
    complete: (earlier) => (earlier.length === 0 ? PROGRAMS.map(({ command }) => command) : []),
  },
  async run({ flags, operands: [name, ...userArgs], env }) {
    const program = PROGRAMS.find(({ command }) => command === name);
    if (!program) {
      const fault = name === undefined ? "Name the program to run." : `cursorx cannot run ${JSON.stringify(name)}.`;
      throw new CursorxError("usage", fault, { hint: "Use `cursorx run codex` or `cursorx run claude`." });
    }
    const command = await commandOf(program, env);
    // Whatever the setting says, the host runs the tools, under its own permissions and sandbox.
    const serving = await prepareBridge({ ...flags, tools: "host" }, env);
    const { settings, cursor, bridge } = serving;
    const families = flags.replay
      ? (await cursor.models({ discover: "never" })).models
      : await accountModels(cursor, env);
    const model = choiceNamed(withoutProvider(settings.model), families);

    const [token, cwd] = [newToken(), requireDirectory(".")];
    try {
      await using proxy = startProxy({ ...serving, token, port: 0, cwd });
      const access = { url: proxy.url, token, model, models: families.flatMap(choicesIn) };
      await using folder = await mkdtempDisposable(join(tmpdir(), "cursorx-run-"));
      const invocation = await program.configure(access, userArgs, env, folder.path);
      if (isatty(0) && program.isInteractive(userArgs))
        bridge.warm({ host: program.command, cwd, model: { id: model.id } });
      // The host has no use for Cursor's credentials, and its commands could print them.
      const withheld = { CURSOR_API_KEY: undefined, CURSOR_AUTH_TOKEN: undefined };
      return await runProgram([...command, ...invocation.args], { ...env, ...withheld, ...invocation.env });
    } finally {
      await bridge.close();
    }
  },
});

/** A cached list says nothing of the login, and a host would show a missing one only after the first prompt. */
async function accountModels(cursor: Cursor, env: Env): Promise<ModelInfo[]> {
  const [status, list] = await Promise.all([accountStatus({ env }), cursor.models()]);
  if (status.error) throw status.error;
  if (list.error && list.source === "fallback") throw list.error;
  return list.models;
}
