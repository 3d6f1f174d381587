import { CursorxError } from "../core/errors.ts";
import { printable } from "../core/printable.ts";
import { accountStatus } from "../cursor/account.ts";
import { overridingVariable } from "../cursor/credentials.ts";
import { defineCommand } from "./command.ts";
import { exitCodeOf } from "./exit-codes.ts";

export default defineCommand({
  flags: { json: { type: "boolean", description: "Print the status as JSON" } },
  async run({ flags, env }) {
    if (flags.json) {
      const report = await accountStatus({ env }).catch((thrown: unknown) => ({ error: CursorxError.from(thrown) }));
      console.log(JSON.stringify(report, null, 2));
      return report.error ? exitCodeOf(report.error) : 0;
    }
    const status = await accountStatus({ env });
    const { command, version = "of unknown version" } = status.cli;
    console.log(printable(`Cursor CLI ${version} at ${command.at(-1)}`));
    if (status.error) throw status.error;
    const variable = overridingVariable(env);
    console.log(
      variable ? `Signed in with ${variable}` : printable(`Signed in${status.email ? ` as ${status.email}` : ""}`),
    );
    return 0;
  },
});
