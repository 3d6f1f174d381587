import { setTimeout as sleep } from "node:timers/promises";
import type { Actions, ModelTurn, Teardown, ToolResult } from "./contract.ts";

type Directive = (turn: ModelTurn, rest: string) => Promise<ToolResult | Record<string, unknown> | void>;

/** Each directive, after the arguments that it takes. */
const DIRECTIVES: Record<string, [usage: string, run: Directive]> = {
  say: ["TEXT", (turn, text) => turn.say(...words(unescaped(text)))],
  think: ["TEXT", (turn, text) => turn.think(...words(text || "Let me think."))],
  shell: ["COMMAND", (turn, command) => turn.shell(command)],
  read: ["PATH", (turn, path) => turn.read(path)],
  write: ["PATH TEXT", (turn, rest) => turn.write(head(rest), `${unescaped(tail(rest))}\n`)],
  edit: ["PATH OLD NEW", (turn, rest) => turn.edit(head(rest), head(tail(rest)), unescaped(tail(tail(rest))))],
  delete: ["PATH", (turn, path) => turn.delete(path)],
  patch: ["PATH, PATH", (turn, list) => turn.patch(Object.fromEntries(items(list).map((path) => [path, "patched\n"])))],
  grep: ["PATTERN [in FOLDER]", (turn, rest) => turn.grep(...aimed(rest))],
  glob: ["PATTERN [in FOLDER]", (turn, rest) => turn.glob(...aimed(rest))],
  lints: ["PATH", (turn, path) => turn.lints(path)],
  background: ["COMMAND", (turn, command) => turn.background(command)],
  watch: ["[PATTERN]", (turn, pattern) => turn.watch("the command's output", pattern || undefined)],
  image: ["PATH DESCRIPTION", (turn, rest) => turn.generateImage(tail(rest) || "a cat", head(rest) || "cat.png")],
  show: ["", (turn) => turn.show({ type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" })],
  lookup: ["TOOL", (turn, tool) => turn.lookUp(tool)],
  ls: ["PATH", (turn, path) => turn.ls(path || ".")],
  fetch: ["URL", (turn, url) => turn.fetch(url)],
  search: ["TERM", (turn, term) => turn.search(term)],
  mcp: ["TOOL JSON", (turn, rest) => turn.mcp(head(rest), JSON.parse(tail(rest) || "{}") as Record<string, unknown>)],
  todos: ["ONE, TWO", (turn, list) => turn.todos(items(list || "Look, Change, Test").map(todo))],
  plan: ["TEXT", (turn, text) => turn.plan({ name: "A plan", plan: unescaped(text) || "1. Look\n2. Change" })],
  ask: ["QUESTION, ONE, TWO", (turn, list) => turn.ask([question(items(list || "Which colour?, Red, Blue"))])],
  subagent: ["!DIRECTIVE", (turn, task) => turn.subagent(task, (child) => obey({ ...turn, ...child }, task))],
  detach: [
    "!DIRECTIVE",
    (turn, task) => turn.subagent(task, (child) => obey({ ...turn, ...child }, task), { background: true }),
  ],
  rules: ["", (turn) => turn.say([turn.rules, ...Object.values(turn.serverInstructions)].join("\n").trim() || "None.")],
  whoami: ["", async ({ model, mode, teamId, maxMode, cwd }) => ({ model, mode, teamId, maxMode, cwd })],
  mode: ["MODE", (turn, mode) => turn.switchMode(mode || "plan", { announced: true })],
  model: ["FAMILY [fast]", (turn, rest) => turn.switchModel(head(rest), { fast: String(tail(rest) === "fast") })],
  team: ["NAME", (turn, name) => turn.switchTeam(name || "Another Team")],
  teardown: ["text|thought|error", (turn, form) => turn.tearDown((form || "text") as Teardown)],
  stop: ["REASON", (turn, reason) => turn.stop((reason || "max_tokens") as Parameters<Actions["stop"]>[0])],
  fail: ["WORDING", (turn, wording) => turn.fail(wording || "Upgrade your plan to continue")],
  crash: ["CODE", (turn, code) => turn.crash(Number(code || 1))],
  flood: ["COUNT", (turn, count) => turn.flood(Number(count || 1000), "word ")],
  sleep: ["SECONDS", (_, seconds) => sleep(Number(seconds || 1) * 1000)],
  stall: ["", (turn) => turn.stall()],
  help: ["", (turn) => turn.say(...Object.entries(DIRECTIVES).map(([name, [usage]]) => `- !${name} ${usage}\n`))],
};

/** A directive is a line of its own. */
const DIRECTIVE = new RegExp(`^!(${Object.keys(DIRECTIVES).join("|")})\\b(.*)$`, "gm");
const QUOTE = /^<([\w-]+:([\w-]+))[^\n]*>\n(.*?)\n<\/\1>$/gms;

/** Carries out the prompt's `!directives`. Without any, it echoes the prompt's last line and those of earlier turns. */
export async function builtInModel(turn: ModelTurn): Promise<void> {
  const messages = messagesIn(turn.prompt);
  const latest = messages.findLast(({ role }) => ["user", "result", "error"].includes(role)) ?? messages.at(-1)!;
  if (latest.role !== "user") return turn.say(...words(`I read the ${latest.role}: ${lastLine(latest.text)}`));
  if (await obey(turn, latest.text)) return;
  const said = turn.context
    .flatMap((entry) => (entry.role === "user" ? messagesIn(entry.text) : []))
    .flatMap(({ role, text }) => (role === "user" ? lastLine(text) : []));
  const lines = [`You said: ${said.pop()}`];
  if (turn.images.length > 0) lines.push(`You showed: ${turn.images.map((image) => image.mimeType).join(", ")}`);
  if (said.length > 0) lines.push(`Earlier you said: ${said.slice(-10).join(" | ")}`);
  await turn.say(...words(lines.join("\n")));
}

async function obey(turn: ModelTurn, text: string): Promise<boolean> {
  const found = [...text.matchAll(DIRECTIVE)];
  for (const [, name, rest] of found) {
    const result = await DIRECTIVES[name!]![1](turn, rest!.trim());
    if (!result) continue;
    const report = "ok" in result ? result.text : JSON.stringify(result);
    await turn.say(...words(`${name} ${result.ok === false ? "failed" : "gave"}: ${String(report).trimEnd()}\n`));
  }
  return found.length > 0;
}

/** A prompt is one message of the user's, unless it is a transcript that quotes several between tags. */
function messagesIn(prompt: string): { role: string; text: string }[] {
  const quotes = [...prompt.matchAll(QUOTE)].map(([, , role, text]) => ({ role: role!, text: text! }));
  return quotes.length > 0 ? quotes : [{ role: "user", text: prompt }];
}

function lastLine(text: string): string {
  return text.trim().split("\n").at(-1)!.slice(0, 200);
}

function todo(content: string, index: number) {
  return { id: String(index + 1), content, status: index === 0 ? "in_progress" : "pending" };
}

function question([prompt, ...labels]: string[]) {
  return { id: "question", prompt: prompt!, options: labels.map((label) => ({ id: label.toLowerCase(), label })) };
}

const words = (text: string) => text.split(/(?<= )/);
const items = (list: string) => list.split(/,\s*/);
const head = (text: string) => text.split(" ", 1)[0]!;
const tail = (text: string) => text.slice(head(text).length + 1);
const aimed = (text: string) => text.split(" in ") as [pattern: string, folder?: string];
const unescaped = (text: string) => text.replaceAll("\\n", "\n");
