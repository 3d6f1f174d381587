import type { Call, Outcome } from "../calls.ts";

/** Each tool's name in events, which `--allowed-tools` spells in snake case. */
export const KINDS = {
  read: "read",
  write: "edit",
  edit: "edit",
  patch: "edit",
  lints: "readLints",
  watch: "await",
  image: "generateImage",
  delete: "delete",
  ls: "ls",
  shell: "shell",
  grep: "grep",
  glob: "glob",
  fetch: "webFetch",
  search: "webSearch",
  mcp: "mcp",
  todos: "updateTodos",
  plan: "createPlan",
  ask: "askQuestion",
  subagent: "task",
};

const UNPLAYED_KINDS = "getMcpTools readTodos semSearch listMcpResources readMcpResource";
/** Where a read counts as large is a guess. */
const INLINE_READ_BYTES = 10_000;

/** The model chooses how long an `await` call may block. */
export const AWAIT_MS = 500;

export const TOOL_NAMES = [...new Set(Object.values(KINDS)), ...UNPLAYED_KINDS.split(" ")].map(flagName);

export function flagName(kind: string): string {
  return `${kind.replaceAll(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`)}_tool_call`;
}

/** A replacement shows only its new text, exactly as a whole file would. */
export function argsOf(call: Call): object {
  switch (call.tool) {
    case "write":
      return { path: call.path, streamContent: call.content };
    case "edit":
      return { path: call.path, streamContent: call.newText };
    case "patch":
      return argsOf({ tool: "write", ...call.files[0]! });
    case "lints":
      return { paths: call.paths };
    case "watch":
      return { regex: call.pattern, blockUntilMs: AWAIT_MS };
    case "image":
      return { description: call.description, filePath: call.path };
    case "shell":
      return { command: call.command, workingDirectory: "", timeout: 30_000, isBackground: call.background ?? false };
    case "grep":
      return { pattern: call.pattern, path: call.path };
    case "glob":
      return { globPattern: call.pattern, targetDirectory: call.path };
    case "fetch":
      return { url: call.url };
    case "search":
      return { searchTerm: call.term };
    case "mcp": {
      const { server, name, args } = call;
      return { name: `${server}-${name}`, providerIdentifier: server, serverIdentifier: server, toolName: name, args };
    }
    default:
      return { path: call.path };
  }
}

export function resultOf(call: Call, outcome: Outcome): object {
  const { status, text, reason = call.tool === "mcp" ? text : "" } = outcome;
  const siblings = call.tool === "shell" ? { isBackground: call.background ?? false } : {};
  if (status === "ran") return { success: success(call, outcome), ...siblings };
  if (status === "error") return { error: call.tool === "read" ? { errorMessage: text } : { error: text } };
  const subject = call.tool === "shell" ? { command: call.command, workingDirectory: "", isReadonly: false } : {};
  if (status === "rejected") return { rejected: { ...subject, reason } };
  if (!("path" in call)) return { permissionDenied: { ...subject, error: text } };
  return {
    [call.tool === "read" ? "readPermissionDenied" : "writePermissionDenied"]: { path: call.path, error: text },
  };
}

function success(call: Call, { text, changes, exit, files, matches, mcp }: Outcome): object {
  switch (call.tool) {
    case "read": {
      const totalLines = text.split("\n").length;
      const size = { isEmpty: !text, exceededLimit: false, totalLines, fileSize: Buffer.byteLength(text) };
      const content =
        size.fileSize > INLINE_READ_BYTES ? { contentBlobId: Bun.SHA256.hash(text, "base64") } : { content: text };
      return { ...content, ...size, path: call.path, readRange: { startLine: 1, endLine: totalLines } };
    }
    case "write":
    case "edit":
    case "patch": {
      const { path, before, after } = changes![0]!;
      const contents = { beforeFullFileContent: before, afterFullFileContent: after };
      return { path, ...diff(path, before, after), ...contents, message: text };
    }
    case "lints":
      return { fileDiagnostics: [], totalFiles: call.paths.length, totalDiagnostics: 0 };
    case "shell": {
      const interleavedOutput = exit!.stdout + exit!.stderr;
      return { command: call.command, workingDirectory: "", ...exit, signal: "", interleavedOutput, executionTime: 1 };
    }
    case "glob":
      return { files, totalFiles: files!.length, clientTruncated: false, ripgrepTruncated: false };
    case "grep": {
      const byFile = [...Map.groupBy(matches!, (match) => match.file)].map(([file, hits]) => ({
        file,
        matches: hits.map(({ lineNumber, content }) => ({ lineNumber, content })),
      }));
      return { workspaceResults: { [call.path]: { content: { matches: byFile } } } };
    }
    case "search":
      return { references: [{ title: call.term, url: "https://example.com/", chunk: text }] };
    case "mcp": {
      const content = mcp!.content?.map(({ type, text, data, mimeType }) =>
        type === "image" ? { image: { data, mimeType } } : { text: { text } },
      );
      return { content, isError: mcp!.isError ?? false };
    }
    default:
      return argsOf(call);
  }
}

/** One hunk, from the first line that differs to the last. */
function diff(path: string, before: string | undefined, after: string): object {
  const lines = (text = "") => (text ? text.replace(/\n$/, "").split("\n") : []);
  const [removed, added] = [lines(before), lines(after)];
  let start = 1;
  for (; removed.length > 0 && removed[0] === added[0]; start++) for (const side of [removed, added]) side.shift();
  while (removed.length > 0 && removed.at(-1) === added.at(-1)) for (const side of [removed, added]) side.pop();
  const diffString = [
    `--- ${before === undefined ? "/dev/null" : `a/${path}`}`,
    `+++ b/${path}`,
    `@@ -${start},${removed.length} +${start},${added.length} @@`,
    ...removed.map((line) => `-${line}`),
    ...added.map((line) => `+${line}`),
  ].join("\n");
  return { linesAdded: added.length, linesRemoved: removed.length, diffString };
}
