import { choicesOf } from "../../core/model-choices.ts";
import type { ModelInfo } from "../../core/model.ts";

/** Each tier and context size is a model of its own, because the id is all that most clients let a user choose. */
export function modelList(families: readonly ModelInfo[]): object {
  const data = families
    .flatMap(choicesOf)
    .flatMap(({ standard, fast }) => (fast ? [standard, fast] : [standard]))
    .map(({ id, name, contextWindow }) => ({
      id,
      object: "model",
      created: 0,
      owned_by: "cursor",
      name,
      context_length: contextWindow,
    }));
  return { object: "list", data };
}
