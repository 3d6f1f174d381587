import { text as readAll } from "node:stream/consumers";
import { isatty } from "node:tty";
import { type ImagePart, type Part, textPart } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { Cli } from "../cursor/cli.ts";
import { abortable } from "../cursor/waiting.ts";
import { styleOf } from "./display/style.ts";
import { type Format, jsonFormat, type ScriptEvent, textFormat } from "./script-output.ts";
import { onTermination, Stop } from "./stop.ts";
import { openConversation, WAITING_FOR_OTHER, type Workspace } from "./workspace.ts";

export interface ReplRequest {
  /** From the arguments. */
  text: string;
  images: ImagePart[];
  /** Unset, a new one. */
  session?: string;
  timeoutSeconds?: number;
  env: Env;
}

type Show = (event: ScriptEvent) => Promise<void>;

const SILENT_STDIN_MS = 3000;

/** Runs one turn for a script. Throws unless it ended normally. */
export async function runOnce(workspace: Workspace, request: ReplRequest, json: boolean): Promise<void> {
  using stop = new Stop(request.timeoutSeconds);
  using _signals = onTermination(() => stop.interrupt());
  const style = styleOf(process.stderr, request.env);
  const show = output(json ? jsonFormat : textFormat(style, isatty(1), workspace.cwd), stop);

  const prompt = await promptOf(request, stop, show);
  if (prompt.length === 0) {
    // Someone who runs it bare needs to hear of a missing CLI first.
    if (!workspace.replaying) await new Cli({ env: request.env }).command();
    throw new CursorxError("usage", "There is no prompt.", {
      hint: "Give it as an argument or on stdin, or run `cursorx repl` at a terminal.",
    });
  }
  const onWait = (): void => void show({ type: "notice", text: WAITING_FOR_OTHER });
  await using conversation = await openConversation(workspace, request.session, { onWait });
  await show({ type: "session", name: conversation.id, cwd: conversation.cwd });

  for await (const event of conversation.stream(prompt, stop.signal)) {
    const failure = event.type === "done" && event.stopReason === "cancelled" ? stop.reason : undefined;
    const error = event.type === "error" ? event.error : failure;
    // The command reports an error, in either format, once Cursor has ended.
    if (!(error && json)) await show(event);
    if (error) throw error;
  }
}

/** Waits for a slow reader, which in turn slows Cursor. A reader that has gone, as `head` does, cancels the turn. */
function output(format: Format, stop: Stop): Show {
  process.stdout.on("error", () => stop.interrupt());
  return async (event) => {
    const { stdout, stderr } = format(event);
    const taken = stdout ? new Promise((resolve) => process.stdout.write(stdout, resolve)) : undefined;
    // After a stop, the turn's own end says why.
    if (taken) await abortable(taken, stop.signal).catch(() => {});
    if (stderr) process.stderr.write(stderr);
  };
}

async function promptOf({ text, images }: ReplRequest, stop: Stop, show: Show): Promise<Part[]> {
  const piped = isatty(0) ? "" : await readStdin(stop, show);
  const whole = [text, piped].filter((piece) => piece.trim()).join("\n\n");
  return whole ? [textPart(whole), ...images] : images;
}

async function readStdin(stop: Stop, show: Show): Promise<string> {
  const text = "Waiting for stdin to end. If nothing is to come from it, add < /dev/null.";
  const reminder = setTimeout(() => void show({ type: "notice", text }), SILENT_STDIN_MS);
  try {
    return await abortable(readAll(process.stdin), stop.signal);
  } catch (thrown) {
    throw stop.signal.aborted ? stop.reason : thrown;
  } finally {
    clearTimeout(reminder);
    process.stdin.destroy();
  }
}
