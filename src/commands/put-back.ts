import { basename } from "node:path";
import { CursorxError } from "../core/errors.ts";
import { KNOWN_PROGRAMS } from "../launch/programs.ts";
import { DefaultsGuard, parseRecordName } from "../launch/saved-defaults.ts";
import { defineCommand } from "./shared/command.ts";

/** Started when a `cursorx run` is killed, and not by people. */
export default defineCommand({
  flags: {},
  operands: { name: "record", description: "The file that the run left" },
  async run({ operands: [record = ""] }) {
    const { program } = parseRecordName(basename(record));
    const defaults = KNOWN_PROGRAMS.find(({ name }) => name === program)?.savedDefaults;
    if (!defaults) throw new CursorxError("usage", "This command is started by `cursorx run`.");
    await DefaultsGuard.takeOver(record, defaults, { outlast: true });
    return 0;
  },
});
