import type { Conversation } from "../../agent/conversation.ts";
import { oneLine } from "../../core/printable.ts";
import { dimmed, type Style } from "../../terminal/style.ts";

/** The model, the mode, and how requests are answered. */
export function statusLines(conversation: Conversation, readOnly: boolean, style: Style): string[] {
  const { applied, choices } = conversation;
  const approve = applied?.approve ?? choices.approve;
  const facts = [
    modelLabel(conversation),
    choices.mode,
    readOnly && "read-only",
    approve && approve !== "ask" && `approve ${approve}`,
  ];
  return dimmed(facts.filter(Boolean).join(" · "), style);
}

/** The model, its effort and its tier. Until Cursor has confirmed them, what was asked for. */
export function modelLabel({ applied, choices }: Conversation): string {
  if (!applied) return oneLine(choices.model);
  const { family, effort, thinking, fast } = applied.model;
  const facts = [oneLine(family), effort ?? (thinking && "thinking"), fast ? "fast" : "standard"];
  return facts.filter(Boolean).join(" · ");
}
