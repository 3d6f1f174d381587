import type { FileDiff, ToolCall } from "../../core/events.ts";
import { isObject, type JsonObject, stringOr } from "../../wire/json.ts";
import { CONTENT_KEPT, objectsIn, reasonIn, tally } from "../call-labels.ts";

type CallResult = Pick<ToolCall, "status" | "output" | "exitCode" | "hits" | "diff" | "reason">;

const REFUSALS = ["rejected", "permissionDenied", "readPermissionDenied", "writePermissionDenied"];

/** `result` has one key that names the outcome. A `fenced` tool's error is how Cursor blocked it. */
export function resultOf(call: ToolCall, result: JsonObject, fenced: boolean): CallResult {
  if (isObject(result.success)) return successOf(call, result.success);
  const refusal = REFUSALS.find((key) => key in result);
  if (refusal) return { status: "rejected", ...reasonIn(result[refusal]) };

  const failure = Object.values(result).find(isObject) ?? {};
  if (call.kind === "shell" && typeof failure.exitCode === "number") return { ...exitOf(failure), status: "failed" };
  const reason = [failure.errorMessage, failure.error, failure.message].find((text) => typeof text === "string");
  return { status: fenced ? "rejected" : "failed", ...(reason && { output: reason }) };
}

/** A shell, a read and an edit always get their proof of having run, however little is reported: the tripwire needs it. */
function successOf({ kind, arguments: given }: ToolCall, success: JsonObject): CallResult {
  if (kind === "shell") return exitOf(success);
  if (kind === "edit" || kind === "write") return { status: "completed", diff: diffOf(success, given) };
  if (kind === "read") {
    return {
      status: "completed",
      output: stringOr(success.content, "") || (success.contentBlobId ? CONTENT_KEPT : ""),
    };
  }
  if (kind === "delete" && typeof success.prevContent === "string") {
    const path = stringOr(success.path, stringOr(given.path, ""));
    return { status: "completed", diff: { path, oldText: success.prevContent, newText: "", deleted: true } };
  }
  const hits = kind === "grep" || kind === "glob" || kind === "ls" ? hitsIn(success) : undefined;
  if (hits !== undefined) return { status: "completed", hits, output: tally(hits, kind === "grep" ? "match" : "file") };
  const output = summaryOf(success);
  return { status: success.isError === true ? "failed" : "completed", ...(output !== undefined && { output }) };
}

function exitOf({ exitCode, interleavedOutput, stdout, stderr }: JsonObject): CallResult {
  const code = typeof exitCode === "number" ? exitCode : 0;
  const output = stringOr(interleavedOutput, "") || stringOr(stdout, "") + stringOr(stderr, "");
  return { status: code === 0 ? "completed" : "failed", exitCode: code, output };
}

function diffOf(success: JsonObject, given: JsonObject): FileDiff {
  const { beforeFullFileContent: oldText, afterFullFileContent: newText } = success;
  const path = stringOr(success.path, stringOr(given.path, ""));
  const unified = stringOr(success.diffString, "");
  if (typeof newText === "string") {
    if (typeof oldText === "string") return { path, oldText, newText };
    if (unified.startsWith("--- /dev/null")) return { path, newText };
  }
  // Without the whole file, the hunks have to do.
  const lines = unified.split("\n");
  const hunks = lines.slice(lines.findIndex((line) => line.startsWith("@@")) + 1);
  const side = (mark: string): string =>
    hunks.flatMap((line) => (line[0] === mark || line[0] === " " ? `${line.slice(1)}\n` : [])).join("");
  if (unified.startsWith("--- /dev/null")) return { path, newText: side("+") };
  return { path, oldText: side("-"), newText: unified ? side("+") : stringOr(newText, ""), partial: true };
}

/** A grep reports lines, files or counts for each folder, as the model asked. */
function hitsIn({ totalFiles, workspaceResults }: JsonObject): number | undefined {
  if (typeof totalFiles === "number") return totalFiles;
  if (!isObject(workspaceResults)) return undefined;
  const hits = objectsIn(Object.values(workspaceResults)).flatMap(({ content, files, count }): unknown[] => {
    if (isObject(content)) return objectsIn(content.matches).flatMap((file) => objectsIn(file.matches));
    if (isObject(files) && Array.isArray(files.files)) return files.files;
    return isObject(count) ? objectsIn(count.counts) : [];
  });
  return hits.length;
}

function summaryOf({ content, references, totalDiagnostics, filePath }: JsonObject): string | undefined {
  if (typeof totalDiagnostics === "number") return tally(totalDiagnostics, "problem");
  if (typeof filePath === "string") return filePath;
  const lines = [
    ...objectsIn(references).flatMap(({ url }) => stringOr(url, [])),
    ...objectsIn(content).flatMap(({ text, image }) =>
      isObject(text) ? stringOr(text.text, []) : image ? "[Image]" : [],
    ),
  ];
  return lines.length > 0 ? lines.join("\n") : stringOr(content, undefined);
}
