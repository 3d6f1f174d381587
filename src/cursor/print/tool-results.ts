import type { FileDiff, ToolCall } from "../../core/events.ts";
import { isObject, type JsonObject, stringOr } from "../../wire/json.ts";
import { tally } from "../call-labels.ts";

type Result = Pick<ToolCall, "status" | "output" | "exitCode" | "diff">;

const REFUSALS = ["rejected", "permissionDenied", "readPermissionDenied", "writePermissionDenied"];

/** `result` has one key that names the outcome. A `fenced` tool's error is how Cursor blocked it. */
export function resultOf(call: ToolCall, result: JsonObject, fenced: boolean): Result {
  if (isObject(result.success)) return successOf(call, result.success);
  if (REFUSALS.some((key) => key in result)) return { status: "rejected" };

  const failure = Object.values(result).find(isObject) ?? {};
  if (call.kind === "shell" && typeof failure.exitCode === "number") return { ...exitOf(failure), status: "failed" };
  const reason = [failure.errorMessage, failure.error, failure.message].find((text) => typeof text === "string");
  return { status: fenced ? "rejected" : "failed", ...(reason && { output: reason }) };
}

/** A shell, a read and an edit always get their proof of having run, however little is reported: the tripwire needs it. */
function successOf({ kind, arguments: given }: ToolCall, success: JsonObject): Result {
  if (kind === "shell") return exitOf(success);
  if (kind === "edit" || kind === "write") return { status: "completed", diff: diffOf(success, given) };
  const output = kind === "read" ? stringOr(success.content, "") : summaryOf(success);
  return { status: success.isError === true ? "failed" : "completed", ...(output !== undefined && { output }) };
}

function exitOf({ exitCode, interleavedOutput, stdout, stderr }: JsonObject): Result {
  const code = typeof exitCode === "number" ? exitCode : 0;
  const output = stringOr(interleavedOutput, "") || stringOr(stdout, "") + stringOr(stderr, "");
  return { status: code === 0 ? "completed" : "failed", exitCode: code, output };
}

function diffOf(success: JsonObject, given: JsonObject): FileDiff {
  const { beforeFullFileContent: oldText, afterFullFileContent: newText } = success;
  const path = stringOr(success.path, stringOr(given.path, ""));
  if (typeof newText === "string") return typeof oldText === "string" ? { path, oldText, newText } : { path, newText };
  // Without the whole file, the hunks have to do.
  const lines = stringOr(success.diffString, "").split("\n");
  const hunks = lines.slice(lines.findIndex((line) => line.startsWith("@@")) + 1);
  const side = (mark: string): string =>
    hunks.flatMap((line) => (line[0] === mark || line[0] === " " ? `${line.slice(1)}\n` : [])).join("");
  return { path, oldText: side("-"), newText: side("+") };
}

function summaryOf({ content, totalFiles, workspaceResults, references }: JsonObject): string | undefined {
  if (typeof totalFiles === "number") return tally(totalFiles, "file");
  if (isObject(workspaceResults)) {
    const files = objectsIn(Object.values(workspaceResults)).flatMap((root) =>
      isObject(root.content) ? objectsIn(root.content.matches) : [],
    );
    const total = files.flatMap((file) => objectsIn(file.matches)).length;
    return files.length > 0 ? tally(total, "match") : undefined;
  }
  const lines = [
    ...objectsIn(references).flatMap(({ url }) => stringOr(url, [])),
    ...objectsIn(content).flatMap(({ text }) => (isObject(text) ? stringOr(text.text, []) : [])),
  ];
  return lines.length > 0 ? lines.join("\n") : stringOr(content, undefined);
}

export function objectsIn(list: unknown): JsonObject[] {
  return Array.isArray(list) ? list.filter(isObject) : [];
}
