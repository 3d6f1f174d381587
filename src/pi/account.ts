/** Pi's `/cursor-login`, `/cursor-status` and `/cursor-logout`. */
import type { Env } from "../core/folders.ts";
import { printable } from "../core/printable.ts";
import { accountStatus, login, logout } from "../cursor/account.ts";
import { overridingVariable } from "../cursor/credentials.ts";
import { journalFigures } from "../engine/journal-queries.ts";
import { wordForPi } from "./error-wording.ts";
import type { AccountRequest } from "./protocol.ts";
import type { ReplyChannel } from "./server.ts";

/** Resolves to one report, since Pi shows only the last of several notices in a row. */
export async function runAccountCommand(
  { type: command, session = "" }: AccountRequest,
  env: Env,
  channel: ReplyChannel,
): Promise<string> {
  const { signal } = channel;
  const variable = overridingVariable(env);
  if (command === "login") {
    const onLink = (url: string): void =>
      void channel.send({ type: "notice", text: printable(`Open this link to sign in to Cursor:\n${url}`) });
    await login({ env, signal, onLink });
    return `Signed in to Cursor.${variable ? ` ${variable} is set, and is used instead of this login.` : ""}`;
  }
  if (command === "logout") {
    await logout({ env, signal });
    return `Signed out of Cursor, and so is the Cursor CLI.${variable ? ` ${variable} is set, and still works.` : ""}`;
  }
  const { cli, email, error } = await accountStatus({ env, signal });
  const standing = variable ? `Signed in with ${variable}` : `Signed in${email ? ` as ${email}` : ""}`;
  const found = `Cursor CLI ${cli.version ?? "of unknown version"} at ${cli.command.at(-1)}`;
  return printable([found, error ? wordForPi(error) : standing, promptsSent(env, session)].join("\n"));
}

function promptsSent(env: Env, session: string): string {
  const figures = journalFigures(env, session);
  if (!figures) return "The journal has no prompts. `cursorx logs` says if it cannot be read.";
  const { conversation, today } = figures;
  const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? "" : "s"}`;
  return [
    `This conversation: ${count(conversation.prompts, "prompt")}, ${count(conversation.rebuilt, "rebuild")}`,
    `Today, in all of cursorx: ${count(today.prompts, "prompt")}`,
  ].join("\n");
}
