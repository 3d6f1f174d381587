/** The file that Pi loads. It translates between Pi and `cursorx pi-shim`, and starts nothing until it is used. */
import type { Installation } from "../../core/installation.ts";
import { savedModels } from "../../core/model-choices.ts";
import { CARD_TOOL } from "../protocol.ts";
import { cardTool } from "./card-tool.ts";
import { addCommands } from "./commands.ts";
import { Connection } from "./connection.ts";
import { piModels, withoutUnnamedExtras } from "./models.ts";
import { namedModels, PROVIDER } from "./named-models.ts";
import type { Pi, PiContext } from "./pi-api.ts";
import { createStream, NO_KEY } from "./provider.ts";
import { ShimProcess } from "./shim-process.ts";

declare const INSTALLATION: Installation;

const ROLL_CALL = "cursorx:roll-call";

export default function cursorx(pi: Pi): void {
  if (!isFirstCopy(pi)) return;
  const connection = new Connection(new ShimProcess(INSTALLATION.command));
  const listModels = modelLister(pi, connection);
  const cached = listModels({ choosing: !process.argv.includes("--list-models") });
  pi.registerTool(cardTool(connection));
  addCommands(pi, connection, () => listModels());

  let checked = false;
  /** Asks Cursor only if the cache is missing or stale. `pi -p` would not exit until the answer came. */
  function checkModels({ hasUI }: PiContext): void {
    if (checked || !hasUI) return;
    checked = true;
    void connection.request({ type: "models" }).then(() => connection.context && listModels());
  }

  pi.on("session_start", (_event, context) => {
    connection.context = context;
    listModels();
    offerCards(pi, context);
    if (!cached) checkModels(context);
  });
  pi.on("model_select", (_event, context) => offerCards(pi, context));
  pi.on("agent_start", (_event, context) => void (connection.context = context));
  pi.on("message_start", ({ message }) => {
    // Pi 1.10 can change provider within a run, and Cursor must not work on unseen.
    if (message?.role === "assistant" && message.provider !== PROVIDER) connection.release();
  });
  pi.on("agent_end", (_event, context) => {
    if (!connection.context) return;
    connection.release();
    listModels();
    if (context.model?.provider === PROVIDER) checkModels(context);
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

/** Returns a function that registers the cached models if they have changed, and says whether there are any. */
function modelLister(pi: Pi, connection: Connection): (moment?: { choosing: boolean }) => boolean {
  const streamSimple = createStream(connection);
  const provider = { name: "Cursor", api: "cursorx", baseUrl: "cursorx://shim", apiKey: NO_KEY, streamSimple };
  const named = namedModels(process.argv, process.env, process.cwd());
  let listed = "";
  return (moment) => {
    const cached = savedModels(INSTALLATION.modelsFile);
    const all = piModels(cached ?? INSTALLATION.fallbackModels, named);
    const models = moment?.choosing ? withoutUnnamedExtras(all, named) : all;
    if (JSON.stringify(models) !== listed) pi.registerProvider(PROVIDER, { ...provider, models });
    listed = JSON.stringify(models);
    return cached !== undefined;
  };
}

/** An active tool is declared to every model, so the card tool is active only with Cursor's. */
function offerCards(pi: Pi, { model }: PiContext): void {
  const active = pi.getActiveTools();
  const wanted = model?.provider === PROVIDER;
  if (active.includes(CARD_TOOL) === wanted) return;
  pi.setActiveTools(wanted ? [...active, CARD_TOOL] : active.filter((name) => name !== CARD_TOOL));
}
