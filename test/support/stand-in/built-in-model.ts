import type { Actions, ModelTurn, ToolResult } from "./contract.ts";

type Directive = (turn: Actions, rest: string) => Promise<ToolResult | Record<string, unknown> | void>;

/** Each directive, after the arguments that it takes. */
const DIRECTIVES: Record<string, [usage: string, run: Directive]> = {
  say: ["TEXT", (turn, text) => turn.say(...words(unescaped(text)))],
  think: ["TEXT", (turn, text) => turn.think(...words(text || "Let me think."))],
  shell: ["COMMAND", (turn, command) => turn.shell(command)],
  read: ["PATH", (turn, path) => turn.read(path)],
  write: ["PATH TEXT", (turn, rest) => turn.write(head(rest), `${unescaped(tail(rest))}\n`)],
  edit: ["PATH OLD NEW", (turn, rest) => turn.edit(head(rest), head(tail(rest)), unescaped(tail(tail(rest))))],
  delete: ["PATH", (turn, path) => turn.delete(path)],
  grep: ["PATTERN", (turn, pattern) => turn.grep(pattern)],
  glob: ["PATTERN", (turn, pattern) => turn.glob(pattern)],
  ls: ["PATH", (turn, path) => turn.ls(path || ".")],
  fetch: ["URL", (turn, url) => turn.fetch(url)],
  search: ["TERM", (turn, term) => turn.search(term)],
  mcp: ["TOOL JSON", (turn, rest) => turn.mcp(head(rest), JSON.parse(tail(rest) || "{}") as Record<string, unknown>)],
  todos: ["ONE, TWO", (turn, list) => turn.todos(items(list || "Look, Change, Test").map(todo))],
  plan: ["TEXT", (turn, text) => turn.plan({ name: "A plan", plan: unescaped(text) || "1. Look\n2. Change" })],
  ask: ["QUESTION, ONE, TWO", (turn, list) => turn.ask([question(items(list || "Which colour?, Red, Blue"))])],
  subagent: ["!DIRECTIVE", (turn, task) => turn.subagent(task, (child) => obey(child, task))],
  fail: ["WORDING", (turn, wording) => turn.fail(wording || "Upgrade your plan to continue")],
  crash: ["CODE", (turn, code) => turn.crash(Number(code || 1))],
  flood: ["COUNT", (turn, count) => turn.flood(Number(count || 1000), "word ")],
  sleep: ["SECONDS", (_, seconds) => Bun.sleep(Number(seconds || 1) * 1000)],
  stall: ["", (turn) => turn.stall()],
  help: ["", (turn) => turn.say(...Object.entries(DIRECTIVES).map(([name, [usage]]) => `- !${name} ${usage}\n`))],
};

/** A directive is a line of its own. */
const DIRECTIVE = new RegExp(`^!(${Object.keys(DIRECTIVES).join("|")})\\b(.*)$`, "gm");
const QUOTE = /^<([\w-]+:([\w-]+))[^\n]*>\n(.*?)\n<\/\1>$/gms;

/** Carries out the prompt's `!directives`. Without any, it echoes the prompt's last line and those of earlier turns. */
export async function builtInModel(turn: ModelTurn): Promise<void> {
  const latest = messagesIn(turn.prompt).at(-1)!;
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

async function obey(turn: Actions, text: string): Promise<boolean> {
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
const unescaped = (text: string) => text.replaceAll("\\n", "\n");
