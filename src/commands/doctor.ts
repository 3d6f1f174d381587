import { CursorxError } from "../core/errors.ts";
import { defineCommand } from "./command.ts";

export default defineCommand({
  flags: {},
  run: () => Promise.reject(new CursorxError("failed", "doctor is not built yet.")),
});
