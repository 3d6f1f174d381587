/** Puts Cursor's permission requests, plans and questions to the user. A dismissed dialog means no. */
import type { Answer, Ask, PermissionRequest, Plan, PlanVerdict, Question } from "../core/events.ts";
import { printable } from "../core/printable.ts";
import { headingOf } from "./cards.ts";
import type { Exchange } from "./exchange.ts";

const [ALLOW, REJECT] = ["Allow", "Reject"];
const [ACCEPT, REVISE] = ["Accept", "Ask for changes"];
const DONE = "Done";
/** What fits above the options in a small terminal. Pi cuts off the foot of a taller dialog. */
const ROOM = { lines: 8, characters: 500 };

export async function putToUser(ask: Ask, cwd: string, exchange: Exchange): Promise<void> {
  if (ask.type === "permission") ask.answer(await askPermission(ask.request, cwd, exchange));
  else if (ask.type === "plan") ask.answer?.(await askAboutPlan(ask.plan, exchange));
  else ask.answer(await askQuestions(ask.title, ask.questions, exchange));
}

export function planText({ name, overview, text }: Plan): string {
  return printable([name && `## Plan: ${name}`, overview, text].filter(Boolean).join("\n\n"));
}

async function askPermission(
  { title, detail, call }: PermissionRequest,
  cwd: string,
  exchange: Exchange,
): Promise<boolean> {
  const action = call && Object.keys(call.arguments).length > 0 ? headingOf(call, cwd) : title;
  const question = await titleOf(exchange, "Allow Cursor to do this?", action, detail);
  return (await exchange.ask({ title: question, options: [ALLOW, REJECT] })) === ALLOW;
}

async function askAboutPlan({ name, overview }: Plan, exchange: Exchange): Promise<PlanVerdict> {
  const title = await titleOf(exchange, "Accept Cursor's plan?", name, overview);
  const choice = await exchange.ask({ title, options: [ACCEPT, REVISE, REJECT] });
  if (choice === ACCEPT) return { accepted: true };
  const reason = choice === REVISE ? await exchange.ask({ title: "What should change?" }) : undefined;
  return { accepted: false, reason: reason || undefined };
}

async function askQuestions(
  title: string | undefined,
  questions: Question[],
  exchange: Exchange,
): Promise<Answer[] | undefined> {
  const answers: Answer[] = [];
  for (const question of questions) {
    const optionIds = await askQuestion(await titleOf(exchange, title, question.prompt), question, exchange);
    if (!optionIds) return undefined;
    answers.push({ questionId: question.id, optionIds });
  }
  return answers;
}

/** Pi's dialog picks one label, so the labels are numbered apart, and several are ticked one by one. */
async function askQuestion(title: string, question: Question, exchange: Exchange): Promise<string[] | undefined> {
  const ticked = new Set<string>();
  for (;;) {
    const labels = question.options.map(({ id, label }, index) => {
      const box = question.allowMultiple ? (ticked.has(id) ? "[x] " : "[ ] ") : "";
      return `${box}${index + 1}. ${printable(label).replace(/\s+/g, " ")}`;
    });
    const choice = await exchange.ask({ title, options: question.allowMultiple ? [...labels, DONE] : labels });
    if (choice === DONE) return [...ticked];
    const option = question.options[labels.indexOf(choice ?? "")];
    if (!option) return undefined;
    if (!question.allowMultiple) return [option.id];
    if (!ticked.delete(option.id)) ticked.add(option.id);
  }
}

/** One that is too long is cut, and goes whole into the conversation, where it can be scrolled. */
async function titleOf(exchange: Exchange, ...parts: (string | undefined)[]): Promise<string> {
  const text = printable(parts.filter(Boolean).join("\n"));
  const start = text.slice(0, ROOM.characters).split("\n", ROOM.lines).join("\n");
  if (start === text) return text;
  await exchange.send({ type: "notice", text });
  return `${start.toWellFormed()}\n… There is more: read all of it above.`;
}
