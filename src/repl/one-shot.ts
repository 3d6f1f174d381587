import { isatty } from "node:tty";
import type { AgentEvent } from "../agent/events.ts";
import type { ConversationSpec } from "../agent/open-conversation.ts";
import { Stop } from "../control/stop.ts";
import { type Part, textPart } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { errorCodeOf, readBounded } from "../core/files.ts";
import type { Env } from "../core/folders.ts";
import { onTermination } from "../core/signals.ts";
import { abortable } from "../cursor/waiting.ts";
import type { JsonSchema } from "../engine/constraints.ts";
import type { TurnParams } from "../keeper/protocol.ts";
import { isInDoubt, Refusals, REFUSED_UNDER_STRICT } from "../tasks/outcome.ts";
import type { StartedTask } from "../tasks/start.ts";
import { OutputError, write } from "../terminal/output.ts";
import { createStyle } from "../terminal/style.ts";
import { finalOnly, type Format, jsonFormat, jsonLine, type ScriptEvent, textFormat } from "./script-output.ts";

export interface ReplRequest {
  /** The prompt's words on the command line. */
  text: string;
  /** The files from `--file` and `--image`. */
  attached: Part[];
  /** What the user should know of the command line. */
  notices: string[];
  /** The session's name. Without it, a new session begins. */
  session?: string;
  timeoutSeconds?: number;
  env: Env;
}

/** A conversation as a one-shot uses it, in this process or in a keeper. */
export interface OneShot extends AsyncDisposable {
  readonly id: string;
  /** Where Cursor works, if that is known. */
  readonly workspace?: string;
  /** Never throws, and ends in one `done` or `error`. An abort cancels it, and so does stopping early. */
  turn(prompt: Part[], options: Omit<TurnParams, "prompt"> & { signal: AbortSignal }): AsyncIterable<AgentEvent>;
}

/** Opens the named session, or a new one. `onWait` is called if another command is using it. */
export type OpenOneShot = (session: string | undefined, onWait: () => void) => Promise<OneShot>;

export const WAITING_FOR_OTHER = "Waiting for another cursorx to finish its turn in this session.";

type Show = (event: ScriptEvent) => Promise<void>;

const SILENT_STDIN_MS = 3000;
const MAX_STDIN_BYTES = 16 * 2 ** 20;

export interface ScriptOptions {
  json?: boolean;
  /** Shows only the final answer, once it is whole. */
  final?: boolean;
  schema?: JsonSchema;
  /** A refused call puts the answer in doubt. */
  strict?: boolean;
}

/** Runs one turn for a script. Throws unless it was answered, and resolves to whether that answer is in doubt. */
export async function runOnce(
  open: OpenOneShot,
  spec: ConversationSpec,
  request: ReplRequest,
  { json, final, schema, strict }: ScriptOptions,
): Promise<{ inDoubt: boolean }> {
  using stop = new Stop(request.timeoutSeconds);
  using _signals = onTermination(() => stop.interrupt());
  const style = createStyle(process.stderr, request.env);
  let workspace = (): string => spec.cwd;
  const format = json ? jsonFormat : textFormat(style, () => workspace());
  const show = output(final || (schema && !json) ? finalOnly(format, { json }) : format, stop);

  const prompt = await readPrompt(spec, request, stop, show);
  const onWait = (): void => void show({ type: "notice", text: WAITING_FOR_OTHER });
  await using conversation = await open(request.session, onWait);
  workspace = () => conversation.workspace ?? spec.cwd;
  await show({ type: "session", name: conversation.id, cwd: spec.cwd });
  for (const text of request.notices) await show({ type: "notice", text });

  const refusals = new Refusals();
  let inDoubt = false;
  const keepsAllText = !final && !schema;
  for await (const event of conversation.turn(prompt, { signal: stop.signal, schema, keepsAllText })) {
    const cancellation = event.type === "done" && event.stopReason === "cancelled" ? stop.reason : undefined;
    const error = event.type === "error" ? event.error : cancellation;
    if (error) {
      // The command reports it, in either format, once Cursor has ended.
      if (!json) await show({ type: "error", error });
      throw error;
    }
    refusals.add(event);
    if (event.type === "done") {
      const refusedUnderStrict = Boolean(strict) && refusals.headings.length > 0;
      inDoubt = isInDoubt(event, refusedUnderStrict);
      if (refusedUnderStrict) await show({ type: "notice", text: REFUSED_UNDER_STRICT });
    }
    await show(event);
  }
  // A short turn can end before its output is found to be lost.
  if (stop.reason instanceof OutputError) throw stop.reason;
  return { inDoubt };
}

/** Hands the turn to `start`, and prints only the name of its session. */
export async function detachOnce(
  start: (prompt: Part[]) => Promise<StartedTask>,
  spec: ConversationSpec,
  request: ReplRequest,
  { json }: ScriptOptions,
): Promise<void> {
  // The task gets the whole time limit. Here the limit only covers a stdin that never ends.
  using stop = new Stop(request.timeoutSeconds);
  const format = textFormat(createStyle(process.stderr, request.env), () => spec.cwd);
  const show = output(format, stop);
  using task = await start(await readPrompt(spec, request, stop, show));
  await write(json ? jsonLine({ type: "session", name: task.name, cwd: spec.cwd }) : `${task.name}\n`);
  for (const text of [...request.notices, ...task.notices]) await show({ type: "notice", text });
}

/** Waits for a slow reader, which in turn slows Cursor. A reader that has gone, as `head` does, cancels the turn. */
function output(format: Format, stop: Stop): Show {
  // Lost progress must not end the turn.
  process.stderr.on("error", () => {});
  const writeOrStop = (text: string): Promise<void> =>
    write(text).then(
      (taken) => (taken ? undefined : stop.interrupt()),
      (error: OutputError) => stop.interrupt(error),
    );
  return async (event) => {
    const { stdout, stderr } = format(event);
    // After a stop, the turn's own end says why.
    if (stdout) await abortable(writeOrStop(stdout), stop.signal).catch(() => {});
    if (stderr) process.stderr.write(stderr);
  };
}

async function readPrompt(
  spec: ConversationSpec,
  { text, attached, env }: ReplRequest,
  stop: Stop,
  show: Show,
): Promise<Part[]> {
  const piped = isatty(0) ? "" : new TextDecoder().decode(await readStdin(stop, show));
  if (piped.includes("\0")) {
    throw new CursorxError("usage", "What came on stdin is not UTF-8 text.", { hint: "--image attaches an image." });
  }
  // This is no error, since one line of a diff may well be in another encoding.
  if (piped.includes("\ufffd"))
    await show({ type: "notice", text: "Bytes on stdin that are not UTF-8 were replaced." });
  const whole = [text, piped].filter((piece) => piece.trim()).join("\n\n");
  if (whole) return [textPart(whole), ...attached];
  if (attached.length > 0) return attached;
  // Someone who runs cursorx with no prompt needs to hear of a missing CLI first.
  const { Cli } = await import("../cursor/cli.ts");
  if (!spec.replaying) await new Cli({ env }).command();
  throw new CursorxError("usage", "There is no prompt.", {
    hint: "Give it as an argument or on stdin, or run `cursorx repl` at a terminal.",
  });
}

async function readStdin(stop: Stop, show: Show): Promise<Uint8Array> {
  const text = "Waiting for stdin to end. If nothing is to come from it, add < /dev/null.";
  const reminder = setTimeout(() => void show({ type: "notice", text }), SILENT_STDIN_MS);
  try {
    return await abortable(readBounded(process.stdin, MAX_STDIN_BYTES), stop.signal);
  } catch (cause) {
    if (stop.signal.aborted) throw stop.reason;
    // `nohup` replaces a terminal with a stdin that cannot be read.
    if (errorCodeOf(cause) === "EBADF") return new Uint8Array();
    throw new CursorxError("usage", `Cannot read stdin: ${messageOf(cause)}.`, { cause });
  } finally {
    clearTimeout(reminder);
    process.stdin.destroy();
  }
}
