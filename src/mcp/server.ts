/** The MCP server of `cursorx mcp`: its tools and prompts, as a calling model reads them. */
import { addAbortListener } from "node:events";
import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  type ClientCapabilities,
  type GetPromptResult,
  type Implementation,
  McpServer,
  type ServerContext,
  type ToolAnnotations,
} from "@modelcontextprotocol/server";
import { serveStdio, StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import * as z from "zod";
import type { ModelList } from "../cursor/session.ts";
import { CursorxError } from "../core/errors.ts";
import { VERSION } from "../core/version.ts";
import { type Caller, identifyCaller } from "./callers.ts";
import { type Call, Calls } from "./calls.ts";
import type { Delegation, DelegationOptions } from "./delegation.ts";
import { type Report, toResult } from "./results.ts";

export interface ServerOptions extends DelegationOptions {
  /** The cached models, since listing the tools must not start Cursor. */
  models: ModelList;
  /** The value of `--wait`, which outranks what is known of the host. */
  patienceMs?: number;
}

const DAY_MS = 24 * 3_600_000;
/** A long command may take many forms, each of which is a round of one call. */
const MAX_FORMS = 1000;
const IDENTITY = { name: "cursorx", title: "Cursor", version: VERSION };
const MAX_MESSAGE_MB = 10;
const MAX_MODELS = 6;
/** Claude Code cuts a description at 2,048 characters. */
const MODEL_LIST_CHARACTERS = 1200;

const INSTRUCTIONS = `Hands work to Cursor, a coding agent on the user's Cursor plan, in this project. Use it when the user asks for Cursor or for another model's opinion, or has told you to delegate. Each call spends from that plan.`;
const ALONE = `Cursor sees the project's files and none of this conversation, so the prompt must hold all that it needs to know.`;
const LATE = `If the state is "running", call \`wait\`.`;

const READS: ToolAnnotations = { readOnlyHint: true, openWorldHint: false };

const Session = z.string().min(1).describe("The `session` of an earlier result");
const Prompt = z.string().regex(/\S/, "must not be empty");
const Model = z.string().min(1).max(200);
const Models = optional(
  z.array(Model).max(MAX_MODELS).describe("Model ids. Each gives an answer of its own, all at once"),
);

/** Some models fill in every field, with null or an empty string for those that they mean to leave out. */
function optional<T extends z.ZodType>(schema: T) {
  return z.preprocess((value) => (value === null || value === "" ? undefined : value), schema.optional()).optional();
}

/**
 * Serves on stdio until the host leaves, or `stop` aborts. Without `options` it offers nothing: that is for a Cursor that
 * cursorx started, so that delegation cannot recurse.
 */
export async function serveAgent(options: ServerOptions | undefined, stop: AbortSignal): Promise<void> {
  const empty = { capabilities: { tools: {}, prompts: {} } };
  const calls = new Calls();
  const transport = new StdioServerTransport(undefined, undefined, { maxBufferSize: MAX_MESSAGE_MB * 2 ** 20 });
  let overflowed = false;
  const connection = serveStdio(() => (options ? createServer(options, calls) : new McpServer(IDENTITY, empty)), {
    transport,
    onerror: ({ message }) => (overflowed ||= message.includes("exceeded maximum size")),
  });
  // The transport closes when stdin ends, but also when stdout breaks or a message is too large.
  await new Promise((resolve) => {
    const { onclose } = transport;
    transport.onclose = () => resolve(onclose?.());
    addAbortListener(stop, resolve);
  });
  await connection.close();
  await Promise.all(calls.cancelled);
  if (overflowed) throw new CursorxError("protocol", `The host sent a message of over ${MAX_MESSAGE_MB} MB.`);
}

function createServer(options: ServerOptions, calls: Calls): McpServer {
  const server = new McpServer(IDENTITY, {
    instructions: INSTRUCTIONS,
    extensions: [calls.extension],
    // A user who comes back to an open question must still get the call's result, which names the session.
    inputRequired: { roundTimeoutMs: DAY_MS, maxRounds: MAX_FORMS },
  });
  let loaded: Delegation | undefined;

  /** The tasks' code is loaded by the first call, since the host's start waits for this server's. */
  function handler<Input>(act: (delegation: Delegation, input: Input, call: Call) => Promise<Report>) {
    return (input: Input, context: ServerContext) =>
      calls.run(context, readCaller(server, context, options), async (call) => {
        const { Delegation, describeFailure } = await import("./delegation.ts");
        const delegation = (loaded ??= new Delegation(options));
        const { keep } = delegation;
        return act(delegation, input, call)
          .then((report) => toResult(report, keep))
          .catch((thrown: unknown) => toResult({ tasks: [], error: describeFailure(thrown, call) }, keep));
      });
  }

  const models = describeModels(options.models);
  server.registerTool(
    "ask",
    {
      title: "Ask Cursor",
      description: `Asks Cursor a question, which it answers from the project. It can neither write nor run a command. Use it for a second opinion, or to compare several models. ${ALONE} ${LATE} ${models}`,
      inputSchema: z.strictObject({ prompt: Prompt, models: Models, session: optional(Session) }),
      annotations: READS,
    },
    handler((delegation, input, call) => delegation.ask(input, call)),
  );
  server.registerTool(
    "review",
    {
      title: "Have Cursor review the changes",
      description: `Has Cursor review the uncommitted changes, new files included, or all since \`base\`. Use it for an independent check before a commit or a merge. It changes nothing, and returns findings with a file, a line and a severity. Cursor gets the diff and none of this conversation, so say in \`focus\` what the change is for. ${LATE} ${models}`,
      inputSchema: z.strictObject({
        base: optional(z.string().describe("A git revision, such as main or HEAD~3")),
        focus: optional(z.string().describe("What the change is for, and what to look at most")),
        models: Models,
      }),
      annotations: READS,
    },
    handler((delegation, input, call) => delegation.review(input, call)),
  );
  server.registerTool(
    "delegate",
    {
      title: "Delegate to Cursor",
      description: `Has Cursor do a task: it edits files, and runs the commands that the user allows. Use it for work that you can specify in full and check afterwards. ${ALONE} Say how to tell that it is done. The result has the changed files and their diff, and under \`refused\` what Cursor was not allowed to run, which you may run under your own permissions. ${LATE} ${models}`,
      inputSchema: z.strictObject({
        prompt: Prompt,
        model: optional(Model.describe("A model id")),
        session: optional(
          Session.describe("The `session` of an earlier result, to go on with what Cursor knows from it"),
        ),
        worktree: optional(
          z.boolean().describe("Work in a copy of the project until `apply`. Needed while another task writes here"),
        ),
      }),
      annotations: { readOnlyHint: false, destructiveHint: true },
    },
    handler((delegation, input, call) => delegation.delegate(input, call)),
  );

  const bySession = {
    wait: [`Waits for a task of this project, and returns its result. It spends nothing. ${LATE}`, READS],
    cancel: ["Ends a running task. What it has changed stays.", { destructiveHint: false, idempotentHint: true }],
    apply: [
      "Merges the changes in a task's worktree into the project's files. It commits nothing, and on a conflict changes nothing.",
      { destructiveHint: true, idempotentHint: true },
    ],
  } satisfies Record<string, [string, ToolAnnotations]>;
  for (const name of ["wait", "cancel", "apply"] as const) {
    const [description, annotations] = bySession[name];
    const inputSchema = z.strictObject({ session: Session });
    server.registerTool(
      name,
      { description, annotations, inputSchema },
      handler((delegation, input, call) => delegation[name](input, call)),
    );
  }

  registerPrompts(server);
  return server;
}

/** Since the revision of 2026 each request describes its client. Before that, `initialize` did. */
function readCaller({ server }: McpServer, { mcpReq }: ServerContext, { env, patienceMs }: ServerOptions): Caller {
  const envelope: Record<string, unknown> = mcpReq.envelope ?? {};
  const client = (envelope[CLIENT_INFO_META_KEY] as Implementation | undefined) ?? server.getClientVersion();
  const capabilities =
    (envelope[CLIENT_CAPABILITIES_META_KEY] as ClientCapabilities | undefined) ?? server.getClientCapabilities();
  const caller = identifyCaller({ ...client, capabilities, meta: mcpReq._meta }, env);
  return { ...caller, patienceMs: patienceMs ?? caller.patienceMs };
}

function registerPrompts(server: McpServer): void {
  const say = (text: string): GetPromptResult => ({ messages: [{ role: "user", content: { type: "text", text } }] });
  server.registerPrompt(
    "review",
    {
      description: "Have Cursor review the changes",
      argsSchema: z.object({
        base: z.string().optional().describe("A git revision; without one, the uncommitted changes"),
      }),
    },
    ({ base }) =>
      say(
        `Have Cursor review ${base ? `the changes since ${JSON.stringify(base)}` : "the uncommitted changes"}, with its \`review\` tool. Check each finding against the code, and tell me which hold. Change nothing yet.`,
      ),
  );
  server.registerPrompt(
    "delegate",
    // No argument, since Claude Code would pass on only the first word. The model sees all that was typed.
    { description: "Hand a task to Cursor" },
    () =>
      say(
        "Hand a task to Cursor, with its `delegate` tool: the one that I give with this command, or else the one that we have discussed. Give Cursor all that it needs from our conversation, wait until it is done, and check its changes.",
      ),
  );
}

function describeModels({ models, source }: ModelList): string {
  const ids = models.flatMap(({ id, aliases = [] }) => [id, ...aliases.map(({ name }) => name)]).join(", ");
  const shown =
    ids.length > MODEL_LIST_CHARACTERS ? `${ids.slice(0, ids.lastIndexOf(",", MODEL_LIST_CHARACTERS))} and more` : ids;
  const whose =
    source === "fallback" ? "The account's models are not known yet. Most accounts have" : "The account's models are";
  return `${whose}: ${shown}. Without one, the user's default runs.`;
}
