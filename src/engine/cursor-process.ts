import { isDeepStrictEqual } from "node:util";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import type { HostTool } from "../core/message.ts";
import { SERVER_NAME } from "../cursor/prompts.ts";
import { type Cursor, isSealed, type Session, type SessionOptions } from "../cursor/session.ts";
import { within } from "../cursor/waiting.ts";
import type { Launch } from "./launch.ts";
import type { EngineLimits } from "./limits.ts";
import { McpEndpoint } from "./mcp-server.ts";

/** The parts of the engine that starting a process takes. */
export interface ProcessContext {
  cursor: Cursor;
  env: Env;
  limits: EngineLimits;
}

/** A running Cursor session, with the MCP endpoint through which it reaches the launch's tools. */
export class CursorProcess {
  /** Has the next prompt go to a new process, with a new endpoint. */
  mustRestart = false;

  /** Leaves nothing behind if the session does not open. */
  static async start(
    { cursor, limits }: ProcessContext,
    { tools, ...launch }: Launch,
    key: string,
    { resume, signal }: Pick<SessionOptions, "resume" | "signal">,
  ): Promise<CursorProcess> {
    const endpoint = new McpEndpoint(tools ?? []);
    let session: Session | undefined;
    try {
      const ours = tools && {
        mcpServers: [...(launch.mcpServers ?? []), await endpoint.listen()],
        policy: { ...launch.policy, trustedServer: SERVER_NAME },
      };
      session = await cursor.open({ ...launch, ...ours, resume, signal });
      // The print backend starts no process before the prompt.
      if (ours && session.ref.backend === "acp") {
        await within(endpoint.greeted, { ms: limits.greetingMs, task: "greet" }).catch(() => {
          throw toolsUnavailable("never contacted cursorx's MCP server");
        });
      }
      return new CursorProcess(cursor, session, endpoint, key, isSealed(launch.policy) ? session.workspace : undefined);
    } catch (error) {
      await Promise.all([session?.close(), endpoint.close()]);
      if (session && !resume) await cursor.forget(session.ref);
      throw error;
    }
  }

  private constructor(
    private readonly cursor: Cursor,
    readonly session: Session,
    readonly endpoint: McpEndpoint,
    /** The `launchKey` that the process was started with. */
    readonly key: string,
    /** Where a sealed session works, in place of the project. */
    readonly privateFolder: string | undefined,
  ) {}

  /** Whether the process can offer these tools. Cursor asks for the list only once. */
  canServe(tools: readonly HostTool[]): boolean {
    return !this.endpoint.listed || isDeepStrictEqual(this.endpoint.tools, tools);
  }

  /** The failure of a turn that Cursor answered without knowing our tools. */
  unlistedTools(): CursorxError | undefined {
    if (this.endpoint.tools.length === 0 || this.endpoint.listed) return undefined;
    return toolsUnavailable("never asked cursorx's MCP server for its tools");
  }

  /** Ends the process. Cursor keeps its session. */
  async close(): Promise<void> {
    await this.session.close();
    await this.endpoint.close();
  }

  /** Ends the process, and deletes its session. */
  async discard(): Promise<void> {
    await this.close();
    await this.cursor.forget(this.session.ref);
  }
}

function toolsUnavailable(cause: string): CursorxError {
  const message = `The Cursor CLI ${cause}, so the model cannot use your program's tools.`;
  return new CursorxError("tools_unavailable", message, {
    hint: "Run `cursor-agent update`, then `cursorx doctor`. If that does not help, try the other value of the setting `backend`.",
  });
}
