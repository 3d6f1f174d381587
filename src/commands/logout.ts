import { logout } from "../cursor/account.ts";
import { overridingVariable } from "../cursor/credentials.ts";
import { defineCommand } from "./shared/command.ts";
import { log } from "./shared/messages.ts";

export default defineCommand({
  flags: {},
  async run({ env }) {
    await logout({ env });
    console.log("Signed out of Cursor. The Cursor CLI shares this login, so it is signed out too.");
    const variable = overridingVariable(env);
    if (variable) log.warn(`${variable} is still set, and still works.`);
    return 0;
  },
});
