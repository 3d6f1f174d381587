import type { Conversation } from "../../agent/conversation.ts";
import { oneLine, type Style, wrapped } from "./style.ts";

/** The model, its tier and the mode. Until Cursor has confirmed the model, it shows what was asked for. */
export function statusLines({ applied, choices }: Conversation, readOnly: boolean, style: Style): string[] {
  const model = applied?.model;
  const approve = applied?.approve ?? choices.approve;
  const facts = [
    oneLine(model?.family ?? choices.model),
    model?.effort ?? (model?.thinking && "thinking"),
    model && (model.fast ? "fast" : "standard"),
    choices.mode,
    readOnly && "read-only",
    approve && approve !== "ask" && `approve ${approve}`,
  ];
  return wrapped(facts.filter(Boolean).join(" · "), style.columns).map((line) => style.paint("dim", line));
}
