/** Starts `agent acp`, for a conversation or to ask for the account's models. */
import { setTimeout as sleep } from "node:timers/promises";
import { CursorxError } from "../../core/errors.ts";
import type { ModelInfo } from "../../core/model.ts";
import type { JsonObject } from "../../wire/json.ts";
import type { Cli } from "../cli.ts";
import { outdated, sessionLost, UPDATE_HINT } from "../failures.ts";
import { nameFamilies } from "../models/ids.ts";
import { noModels, runListing } from "../models/listing.ts";
import { describeModel } from "../models/parameters.ts";
import { withScratchProfile } from "../profile.ts";
import type { McpServer, ModelsOptions, Session } from "../session.ts";
import type { SessionSetup } from "../session-setup.ts";
import { retrying, type Wait, within } from "../waiting.ts";
import { Connection } from "./connection.ts";
import { isUnknownMethod, ServicesError } from "./failures.ts";
import { AvailableModels, LoadedSession, NewSession } from "./messages.ts";
import { readParameters } from "./model-picker.ts";
import { AcpSession } from "./session.ts";

export function openAcpSession(setup: SessionSetup): Promise<Session> {
  const { cli, profile, options } = setup;
  const { cwd, credentials, mcpServers, hooks, signal } = options;
  const start = { kind: "acp", cwd, profile, credentials, mcpServers, hooks, signal };
  const attempt = async (): Promise<Session> => {
    const connection = await Connection.open(cli, start);
    connection.onCommands = options.onCommands;
    try {
      const session = await startSession(setup, connection);
      await session.configure();
      return session;
    } catch (thrown) {
      await connection.close();
      throw await diagnose(thrown, cli, options);
    }
  };
  // Starts fail at random now and then, and nothing has been spent yet.
  return retrying(attempt, cli.limits, signal);
}

export function discoverOverAcp(cli: Cli, { credentials, signal }: ModelsOptions): Promise<ModelInfo[]> {
  return withScratchProfile(cli.env, async (profile) => {
    const start = { kind: "acp-models", cwd: profile.workspace, profile, credentials, signal };
    const connection = await Connection.open(cli, start);
    try {
      const models = await listModels(connection, signal);
      if (models.length === 0) throw noModels();
      return models;
    } finally {
      await connection.close();
    }
  }).catch(async (thrown: unknown) => {
    throw await diagnose(thrown, cli, { credentials, signal });
  });
}

async function startSession(setup: SessionSetup, connection: Connection): Promise<AcpSession> {
  const { cwd, mcpServers = [], resume, signal } = setup.options;
  const { loadSession, mcpCapabilities } = connection.capabilities;
  if (!mcpCapabilities.http && mcpServers.some((server) => "url" in server)) {
    throw new CursorxError("tools_unavailable", "This build of the Cursor CLI cannot reach MCP servers over HTTP.", {
      hint: UPDATE_HINT,
    });
  }
  if (resume && !loadSession) throw sessionLost("this build of its CLI does not load sessions");

  const params = { cwd, mcpServers: mcpServers.map(serverEntry) };
  const wait = { ms: connection.limits.sessionMs, task: resume ? "load the session" : "open a session", signal };
  if (resume) {
    const loaded = await connection.request("session/load", { sessionId: resume.id, ...params }, LoadedSession, wait);
    const session = new AcpSession(setup, connection, resume.id, loaded);
    if (connection.notifications === 0) await awaitLateHistory(connection, wait);
    return session;
  }
  const opened = await connection.request("session/new", params, NewSession, wait);
  return new AcpSession(setup, connection, opened.sessionId, opened);
}

/** Waits out a history that comes after the answer to `session/load`, or its text would pass for the next turn's. */
async function awaitLateHistory(connection: Connection, wait: Wait): Promise<void> {
  const quiet = async (): Promise<void> => {
    let seen = -1;
    while (connection.alive && seen < connection.notifications) {
      seen = connection.notifications;
      await sleep(connection.limits.replayMs);
    }
  };
  await within(quiet(), wait);
}

async function listModels(connection: Connection, signal?: AbortSignal): Promise<ModelInfo[]> {
  const wait = { ms: connection.limits.requestMs, task: "list its models", signal };
  try {
    const { models } = await connection.request("cursor/list_available_models", {}, AvailableModels, wait);
    const families = nameFamilies(models);
    return models.map(({ value, name, configOptions }, index) =>
      describeModel(families[index]!, name || value, readParameters(configOptions)),
    );
  } catch (thrown) {
    throw isUnknownMethod(thrown) ? outdated("cannot list its models") : thrown;
  }
}

/** Finds out whether the key or the network is behind a `ServicesError`. */
async function diagnose(thrown: unknown, cli: Cli, options: ModelsOptions): Promise<unknown> {
  if (!(thrown instanceof ServicesError)) return thrown;
  const cause = await runListing(cli, options).then(
    () => thrown,
    (error: unknown) => CursorxError.from(error),
  );
  return ["signed_out", "network", "cancelled"].includes(cause.code) ? cause : thrown;
}

function serverEntry(server: McpServer): JsonObject {
  const pairs = (record: Record<string, string> = {}): JsonObject[] =>
    Object.entries(record).map(([name, value]) => ({ name, value }));
  return "url" in server
    ? { type: "http", name: server.name, url: server.url, headers: pairs(server.headers) }
    : { name: server.name, command: server.command, args: server.args ?? [], env: pairs(server.env) };
}
