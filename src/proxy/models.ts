/** The account's models, each in one shape that OpenAI's and Anthropic's clients both read. */
import { listChoices, type ModelChoice } from "../core/model-choices.ts";
import { type ModelInfo, OUTPUT_LIMIT } from "../core/model.ts";
import { findModel } from "../cursor/models/ids.ts";

/** Routers put the provider's name before an id. */
export function withoutProvider(id: string): string {
  return id.replace(/^cursor\//i, "");
}

/** What an alias, or an id in any of Cursor's spellings, selects. Throws `model_unavailable`. */
export function findChoice(id: string, families: readonly ModelInfo[]): ModelChoice {
  const { family, contextWindow } = findModel({ id }, families);
  return listChoices(family).find((choice) => choice.id === id) ?? { id, name: family.name, contextWindow };
}

export function modelList(families: readonly ModelInfo[]): object {
  const choices = families.flatMap(listChoices);
  return {
    object: "list",
    data: choices.map(modelEntry),
    has_more: false,
    first_id: choices[0]?.id,
    last_id: choices.at(-1)?.id,
  };
}

export function modelEntry({ id, name, contextWindow }: ModelChoice): object {
  const openAi = { object: "model", created: 0, owned_by: "cursor", name, context_length: contextWindow };
  const anthropic = {
    type: "model",
    created_at: new Date(0),
    display_name: name,
    max_input_tokens: contextWindow,
    max_tokens: OUTPUT_LIMIT,
    lifecycle: "active",
    capabilities: null,
    line: null,
    deprecated_at: null,
    retires_at: null,
  };
  return { id, ...openAi, ...anthropic };
}
