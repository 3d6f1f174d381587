/**
 * Runs in OpenCode 2's terminal, which is a process of its own. Its server cannot tell a terminal from a
 * script, and hears of a new session only with the first message.
 */
import { PROVIDER_ID } from "./provider.ts";
import type { TerminalContextV2 } from "./v2-api.ts";

/** Takes a model's id. */
export const WARM_RPC = {
  id: "cursorx",
  methods: { warm: { input: { type: "string" }, output: { type: "null" } } },
  events: {},
};

/** The terminal announces a change only to what it draws. */
const POLL_MS = 200;

/** Has the server start Cursor whenever the screen for a new session shows a Cursor model. Returns its clean-up. */
export function setUpTerminal(context: TerminalContextV2): () => void {
  let warmed: string | undefined;
  const timer = setInterval(() => {
    const model = context.ui.router.current().type === "home" ? context.ui.model.current() : undefined;
    const wanted = model?.providerID === PROVIDER_ID ? model.modelID : undefined;
    if (wanted && wanted !== warmed) {
      const location = context.location && { directory: context.location.directory };
      // The first message then starts Cursor.
      context.client.rpc.call({ rpcID: WARM_RPC.id, method: "warm", location, input: wanted }).catch(() => {});
    }
    warmed = wanted;
  }, POLL_MS);
  return () => clearInterval(timer);
}
