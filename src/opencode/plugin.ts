/** The file that OpenCode loads. OpenCode 1 calls `server`, and OpenCode 2 `setup`. */
import type { Installation } from "../core/installation.ts";
import { sharedService } from "./service.ts";
import { hooks, type InputV1 } from "./v1.ts";
import type { ContextV2 } from "./v2-api.ts";
import { setup } from "./v2.ts";

export { setUpTerminal } from "./v2-terminal.ts";

declare const INSTALLATION: Installation;

export default {
  // A user may have a global and a local copy, and OpenCode 2 reports a second plugin of one id as failed.
  id: import.meta.url.includes("/.opencode/") ? "cursorx-local" : "cursorx",
  server: async (input: InputV1) => hooks(input, sharedService(INSTALLATION)),
  // OpenCode 1 calls this too, with a context that has no providers.
  setup: async (context: ContextV2) => (context.provider ? setup(context, sharedService(INSTALLATION)) : undefined),
};
