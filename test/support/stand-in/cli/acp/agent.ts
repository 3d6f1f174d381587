import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { messageReader, Peer, RpcError } from "../../rpc.ts";
import { HEADLESS_FORBIDDEN, signIn } from "../account.ts";
import { exit, forever, output } from "../lifetime.ts";
import type { Run } from "../run.ts";
import { LOGIN_LINK } from "../subcommands.ts";
import { doChores } from "../workspace.ts";
import { authenticationRequired, internal, invalidParams, malformed, unknownMethod } from "./errors.ts";
import { ModelChoice } from "./model-choice.ts";
import { type Block, checkOpening, historyOf, type Opening, Session } from "./session.ts";
import type { Connection } from "./surface.ts";

/** The parameters of all methods together. */
interface Params extends Opening {
  protocolVersion: number;
  clientCapabilities?: { _meta?: { parameterizedModelPicker?: boolean; subagents?: boolean } };
  methodId: string;
  sessionId: string;
  prompt: Block[];
  configId: string;
  value: string;
  modeId: string;
  modelId: string;
}

const NO_SERVICES = { message: "Failed to initialize session services" };

/** Serves until a signal ends the process: the end of stdin does not. */
export async function serveAcp(run: Run): Promise<never> {
  // A bad project file is fatal before anything is answered.
  run.profile.rules(process.cwd());
  const { peer } = new Agent(run);
  const read = messageReader((message) => void run.director.received(message).then(() => peer.receive(message)));
  for await (const bytes of Bun.stdin.stream()) read(bytes);
  return forever();
}

class Agent implements Connection {
  readonly peer = new Peer(output, (method, params?: Params) => this.#serve(method, params ?? ({} as Params)));
  subagents = false;
  readonly #sessions = new Map<string, Session>();
  readonly model: ModelChoice;
  newTeam: string | undefined;
  readonly #teamId: number | undefined;

  constructor(readonly run: Run) {
    this.model = new ModelChoice(run);
    this.#teamId = run.profile.config().authInfo?.activeTeamId;
  }

  #serve(method: string, params: Params): unknown {
    const { quirks } = this.run;
    if (method === quirks.hangsOn) return forever();
    if (method === quirks.crashesOn) process.exit(1);
    if (["session/new", "session/load", "session/prompt"].includes(method)) this.#requireSameTeam();
    switch (method) {
      case "initialize":
        return this.#initialize(params);
      case "authenticate":
        return this.#authenticate(params);
      case "session/new":
        return this.#create(params);
      case "session/load":
        return this.#load(params);
      case "session/list":
        return this.#list(params);
      case "session/prompt":
        return this.#session(params).prompt(params.prompt);
      case "session/cancel":
        return quirks.ignoresCancel ? undefined : this.#session(params).cancel();
      case "session/set_config_option":
        return this.#configure(params, params.configId, params.value);
      case "session/set_mode":
        return this.#configure(params, "mode", params.modeId).then(() => ({}));
      case "session/set_model":
        return this.#configure(params, "model", params.modelId).then(() => ({}));
      case "cursor/list_available_models":
        if (quirks.presetModels) throw unknownMethod(method);
        this.#requireAccount();
        return { models: this.model.available() };
      default:
        throw unknownMethod(method);
    }
  }

  async #initialize({ protocolVersion, clientCapabilities }: Params): Promise<object> {
    if (typeof protocolVersion !== "number") throw malformed("protocolVersion");
    const { parameterizedModelPicker, subagents } = clientCapabilities?._meta ?? {};
    this.model.picker = parameterizedModelPicker === true && !this.run.quirks.presetModels;
    this.subagents = subagents === true;
    await this.#delay("initialize");
    return {
      protocolVersion: 1,
      agentCapabilities: {
        loadSession: true,
        mcpCapabilities: { http: true, sse: true },
        promptCapabilities: { audio: false, embeddedContext: false, image: true },
        sessionCapabilities: { list: {}, ...(this.subagents && { subagents: {} }) },
      },
      authMethods: [{ id: "cursor_login", name: "Cursor Login", description: "Uses the stored login." }],
    };
  }

  /** Without a stored login it waits for a browser that never answers. */
  async #authenticate({ methodId }: Params): Promise<object> {
    if (methodId !== "cursor_login") throw invalidParams(`Unknown authentication method: ${methodId}.`);
    if (!this.run.quirks.signedOut) return {};
    if (!process.env.NO_OPEN_BROWSER) return forever();
    throw invalidParams(`Failed to open browser for login. Please visit: ${LOGIN_LINK}`);
  }

  async #create(params: Params): Promise<object> {
    checkOpening(params);
    this.#requireAccount();
    if (this.run.quirks.failsSessionStarts && (await this.run.director.fails("failsSessionStarts")))
      throw internal(NO_SERVICES);
    const session = new Session(this, crypto.randomUUID(), params);
    return { sessionId: session.id, ...(await this.#open(session)) };
  }

  async #load(params: Params): Promise<object> {
    checkOpening(params);
    this.#requireAccount();
    if (this.run.quirks.losesSessions || !historyOf(this.run, params.sessionId).meta()) {
      throw invalidParams(`Session "${params.sessionId}" not found`);
    }
    const session = new Session(this, params.sessionId, params);
    const state = await this.#open(session);
    session.replay();
    return state;
  }

  async #open(session: Session): Promise<object> {
    this.model.startSession();
    await this.#delay("session");
    doChores(this.run, session.cwd);
    await session.open();
    this.#sessions.set(session.id, session);
    return { modes: session.modes(), models: this.model.models(), ...session.options() };
  }

  #list(params: Partial<Params>): object {
    if (signIn(this.run) === "signed out") throw authenticationRequired();
    const folder = join(this.run.profile.configDir, "acp-sessions");
    const sessions = (existsSync(folder) ? readdirSync(folder) : []).map((sessionId) => {
      const { cwd, title, updatedAt } = historyOf(this.run, sessionId).meta()!;
      return { sessionId, cwd, title, updatedAt };
    });
    return { sessions: sessions.filter(({ cwd }) => !params.cwd || cwd === params.cwd) };
  }

  async #configure(params: Params, configId: string, value: string): Promise<object> {
    const session = this.#session(params);
    if (typeof value !== "string") throw malformed("value");
    if (configId === "mode") session.setMode(value);
    else {
      await this.#delay("modelSwitch");
      this.model.set(configId, value);
    }
    return session.options();
  }

  #session({ sessionId }: Params): Session {
    const session = this.#sessions.get(sessionId);
    if (!session) throw internal({ details: `Session ${sessionId} not found` });
    return session;
  }

  /** A bad key and a missing network look alike. */
  #requireAccount(): void {
    const obstacle = signIn(this.run);
    if (obstacle) throw obstacle === "signed out" ? authenticationRequired() : internal(NO_SERVICES);
    if (this.run.quirks.forbidsHeadless) throw internal({ message: HEADLESS_FORBIDDEN });
  }

  #requireSameTeam(): void {
    const teamId = this.run.profile.config().authInfo?.activeTeamId;
    if (teamId && this.#teamId && teamId !== this.#teamId) this.newTeam = `Team ${teamId}`;
    if (!this.newTeam) return;
    setTimeout(() => void exit(0));
    throw new RpcError(-32603, `Your team has switched to ${this.newTeam}. Create a new session to continue.`);
  }

  async #delay(step: "initialize" | "session" | "modelSwitch"): Promise<void> {
    const ms = this.run.quirks.delaysMs?.[step];
    if (ms) await Bun.sleep(ms);
  }
}
