import { CursorxError } from "../core/errors.ts";
import { printable } from "../core/printable.ts";
import { accountStatus } from "../cursor/account.ts";
import { overridingVariable } from "../cursor/credentials.ts";
import { jsonText } from "../terminal/format.ts";
import { defineCommand } from "./shared/command.ts";
import { toExitCode } from "./shared/exit-codes.ts";

export default defineCommand({
  flags: { json: { type: "boolean", description: "Print the status as JSON" } },
  async run({ flags, env }) {
    if (flags.json) {
      const report = await accountStatus({ env }).catch((thrown: unknown) => ({ error: CursorxError.from(thrown) }));
      console.log(jsonText(report, 2));
      return report.error ? toExitCode(report.error) : 0;
    }
    const status = await accountStatus({ env });
    const { command, version = "of unknown version" } = status.cli;
    console.log(printable(`Cursor CLI ${version} at ${command.at(-1)}`));
    if (status.error) throw status.error;
    const variable = overridingVariable(env);
    const who = status.email ? ` as ${status.email}` : "";
    console.log(printable(variable ? `Signed in with ${variable}` : `Signed in${who}`));
    return 0;
  },
});
