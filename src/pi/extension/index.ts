/** The file that Pi loads. It translates between Pi and `cursorx pi-shim`, and starts nothing until Cursor is chosen. */
import type { Installation } from "../../core/installation.ts";
import { type AccountRequest, CARD_TOOL } from "../protocol.ts";
import { cardTool } from "./card-tool.ts";
import { ShimConnection } from "./connection.ts";
import { ModelRegistration } from "./model-registration.ts";
import { PROVIDER } from "./named-models.ts";
import type { Pi, PiContext } from "./pi-api.ts";
import { CursorProvider, gatherSetup } from "./provider.ts";
import { ShimProcess } from "./shim-process.ts";

declare const INSTALLATION: Installation;

const ROLL_CALL = "cursorx:roll-call";

const COMMANDS: [AccountRequest["type"], string][] = [
  ["login", "Sign in to Cursor"],
  ["status", "Show who is signed in to Cursor, and the prompts sent"],
  ["logout", "Sign out of Cursor"],
];

export default function cursorx(pi: Pi): void {
  if (!isFirstCopy(pi)) return;
  const connection = new ShimConnection(new ShimProcess(INSTALLATION.command));
  const provider = new CursorProvider(pi, connection);
  const models = new ModelRegistration(pi, INSTALLATION, provider.stream);
  const cached = models.register({ choosing: !process.argv.includes("--list-models") });
  pi.registerTool(cardTool(connection));
  addCommands(pi, connection, () => models.register());

  let checked = false;
  /** Asks Cursor only if the cache is missing or stale. `pi -p` would not exit until the answer came. */
  function checkModels({ hasUI }: PiContext): void {
    if (checked || !hasUI) return;
    checked = true;
    void connection.request({ type: "models" }).then(() => connection.context && models.register());
  }

  /** A session that Cursor has answered in is loaded by its first message, and would leave a spare unused. */
  function warm(context: PiContext, forked = false): void {
    const known = !forked && context.sessionManager.getBranch().some(({ message }) => message?.provider === PROVIDER);
    // Whatever fails here fails again at the first message, which shows it.
    if (context.hasUI && !known) startCursor(pi, context, connection).catch(() => {});
  }

  pi.on("session_start", async ({ reason = "startup" }, context) => {
    connection.context = context;
    models.register();
    if (reason !== "reload") await models.undoSwap(context, reason === "startup");
    offerCards(pi, context);
    warm(context, reason === "fork");
    if (!cached) checkModels(context);
  });
  pi.on("session_switch", (_event, context) => warm(context));
  pi.on("model_select", (_event, context) => {
    offerCards(pi, context);
    warm(context);
  });
  pi.on("agent_start", (_event, context) => {
    connection.context = context;
  });
  pi.on("message_start", ({ message }) => {
    // Pi 1 can change provider within a run, and Cursor must not work on unseen.
    if (message?.role === "assistant" && message.provider !== PROVIDER) connection.release();
  });
  pi.on("agent_end", (_event, context) => {
    if (!connection.context) return;
    connection.release();
    models.register();
    if (context.model?.provider === PROVIDER) checkModels(context);
  });
  pi.on("session_before_compact", (event, { model }) => {
    if (model?.provider === PROVIDER) provider.compaction.begin(event);
  });
  pi.on("session_shutdown", () => {
    connection.context = undefined;
    connection.shim.stop();
  });
}

/** A user may have both a global and a local copy, and Pi will not start with two tools of one name. */
function isFirstCopy(pi: Pi): boolean {
  const copies: string[] = [];
  pi.events.emit(ROLL_CALL, copies);
  if (copies.some((copy) => copy !== import.meta.url)) return false;
  const leave = pi.events.on(ROLL_CALL, (present) => (present as string[]).push(import.meta.url));
  pi.on("session_shutdown", leave);
  return true;
}

/** Has Cursor start while the user types, if the model is one of its own. */
async function startCursor(pi: Pi, context: PiContext, connection: ShimConnection): Promise<void> {
  const { model, modelRegistry } = context;
  if (model?.provider !== PROVIDER) return;
  const { apiKey, env } = (await modelRegistry.getApiKeyAndHeaders?.(model)) ?? {
    apiKey: await modelRegistry.getApiKeyForProvider(PROVIDER),
  };
  const level = pi.getThinkingLevel();
  const setup = gatherSetup(pi, context, model, { apiKey, env, reasoning: level === "off" ? undefined : level });
  const tools = pi.getActiveTools().filter((name) => name !== CARD_TOOL);
  if (connection.context) await connection.request({ type: "warm", ...setup, tools });
}

function addCommands(pi: Pi, connection: ShimConnection, onAccountChange: () => void): void {
  async function run(type: AccountRequest["type"], session: string): Promise<void> {
    const closing = await connection.request({ type, session });
    if (!connection.context) return;
    if (closing.type === "error") return connection.tell(closing.message, "error");
    if (type === "status") return;
    // A running Cursor keeps the login that it started with.
    connection.shim.stop();
    onAccountChange();
  }

  for (const [type, description] of COMMANDS) {
    pi.registerCommand(`cursor-${type}`, {
      description,
      async handler(_args, context) {
        connection.context = context;
        const finished = run(type, context.sessionManager.getSessionId());
        // Pi takes no input while a command runs, and a login waits for as long as the user takes.
        if (type !== "login" || !context.hasUI) await finished;
      },
    });
  }
}

/** An active tool is declared to every model, so the card tool is active only with Cursor's. */
function offerCards(pi: Pi, { model }: PiContext): void {
  const active = pi.getActiveTools();
  const wanted = model?.provider === PROVIDER;
  if (active.includes(CARD_TOOL) === wanted) return;
  pi.setActiveTools(wanted ? [...active, CARD_TOOL] : active.filter((name) => name !== CARD_TOOL));
}
