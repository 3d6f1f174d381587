import type { ModelInfo } from "../../core/model.ts";

/** A Fast tier is listed as a model of its own, because the id is all that most clients let a user choose. */
export function modelList(models: readonly ModelInfo[]): object {
  const data = models.flatMap(({ id, name, contextWindow, fast }) => {
    const entry = { id, object: "model", created: 0, owned_by: "cursor", name, context_length: contextWindow };
    return fast ? [entry, { ...entry, id: `${id}-fast`, name: `${name} Fast` }] : [entry];
  });
  return { object: "list", data };
}
