/** Puts Cursor's permission requests, plans and questions to the user. With nobody to ask, the answer is no. */
import type { Answer, Ask, PermissionRequest, Plan, PlanVerdict, Question } from "../core/events.ts";
import { printable } from "../core/printable.ts";
import { cardHeading } from "./cards.ts";
import type { ReplyChannel } from "./server.ts";

const ALLOW = "Allow";
const REJECT = "Reject";
const ACCEPT = "Accept";
const REVISE = "Ask for changes";
const DONE = "Done";
const SKIP = "Skip";
const TRUST = "Trust";
/** What fits above the options in a small terminal. Pi cuts off the foot of a taller dialog. */
const ROOM = { lines: 8, characters: 500 };

export async function putToUser(ask: Ask, cwd: string, channel: ReplyChannel): Promise<void> {
  if (ask.type === "permission") ask.answer(await askPermission(ask.request, cwd, channel));
  else if (ask.type === "plan") ask.answer?.(await askAboutPlan(ask.plan, channel));
  else ask.answer(await askQuestions(ask.title, ask.questions, channel));
}

/** Cursor runs a project's hooks as it starts there. Resolves to whether the user allows that. */
export async function askForTrust(project: string, files: string[], channel: ReplyChannel): Promise<boolean> {
  const title = await fitTitle(channel, `Trust ${project}? Cursor would run the commands in:`, ...files);
  return (await channel.ask({ title, options: [REJECT, TRUST] })) === TRUST;
}

async function askPermission(
  { title, detail, call }: PermissionRequest,
  cwd: string,
  channel: ReplyChannel,
): Promise<boolean> {
  const action = call && Object.keys(call.arguments).length > 0 ? cardHeading(call, cwd) : title;
  const question = await fitTitle(channel, "Allow Cursor to do this?", action, detail);
  return (await channel.ask({ title: question, options: [ALLOW, REJECT] })) === ALLOW;
}

async function askAboutPlan({ name, overview }: Plan, channel: ReplyChannel): Promise<PlanVerdict> {
  const title = await fitTitle(channel, "Accept Cursor's plan?", name, overview);
  const choice = await channel.ask({ title, options: [ACCEPT, REVISE, REJECT] });
  if (choice === ACCEPT) return { accepted: true };
  const reason = choice === REVISE ? await channel.ask({ title: "What should change?" }) : undefined;
  return { accepted: false, reason: reason || undefined };
}

async function askQuestions(
  title: string | undefined,
  questions: Question[],
  channel: ReplyChannel,
): Promise<Answer[] | undefined> {
  const answers: Answer[] = [];
  for (const question of questions) {
    const optionIds = await askQuestion(await fitTitle(channel, title, question.prompt), question, channel);
    if (!optionIds) return undefined;
    answers.push({ questionId: question.id, optionIds });
  }
  return answers;
}

/** Pi's dialog picks one label, so the labels are numbered apart, and several are ticked one by one. */
async function askQuestion(title: string, question: Question, channel: ReplyChannel): Promise<string[] | undefined> {
  const ticked = new Set<string>();
  for (;;) {
    const labels = question.options.map(({ id, label }, index) => {
      const box = question.allowMultiple ? (ticked.has(id) ? "[x] " : "[ ] ") : "";
      return `${box}${index + 1}. ${printable(label).replace(/\s+/g, " ")}`;
    });
    const choice = await channel.ask({ title, options: [...labels, ...(question.allowMultiple ? [DONE] : []), SKIP] });
    if (choice === DONE) return [...ticked];
    const option = question.options[labels.indexOf(choice ?? "")];
    if (!option) return undefined;
    if (!question.allowMultiple) return [option.id];
    if (!ticked.delete(option.id)) ticked.add(option.id);
  }
}

/** One that is too long is cut, and goes whole into the conversation, where it can be scrolled. */
async function fitTitle(channel: ReplyChannel, ...parts: (string | undefined)[]): Promise<string> {
  const text = printable(parts.filter(Boolean).join("\n"));
  const start = text.slice(0, ROOM.characters).split("\n", ROOM.lines).join("\n");
  if (start === text) return text;
  await channel.send({ type: "notice", text });
  return `${start.toWellFormed()}\n… There is more: read all of it above.`;
}
