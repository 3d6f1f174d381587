/** The provider as both majors are told of it. */
import { listEfforts, pairTiers } from "../core/model-choices.ts";
import { type Effort, type ModelInfo, OUTPUT_LIMIT } from "../core/model.ts";

export const PROVIDER_ID = "cursor";
export const PROVIDER_NAME = "Cursor";
export const KEY_VARIABLE = "CURSOR_API_KEY";
export const KEY_LABEL = "Cursor API key (not needed after `cursorx login`)";

/** The proxy sends no headers while a request queues, and at a time-out OpenCode would pay for the turn again. */
export const HEADER_TIMEOUT_MS = 30 * 60_000;

export const MODALITIES = { input: ["text", "image"], output: ["text"] };

export interface ListedModel {
  id: string;
  name: string;
  limit: { context: number; output: number };
  variants: ListedVariant[];
}

export interface ListedVariant {
  id: string;
  effort?: Effort;
  /** Replaces the model's id in the request. */
  model?: string;
}

/** A context size is a model, since only a model has limits. Effort and Fast are its variants. */
export function toListedModels(families: readonly ModelInfo[]): ListedModel[] {
  return families.flatMap((family) => {
    const efforts = listEfforts(family).map((effort): ListedVariant => ({ id: effort, effort }));
    return pairTiers(family).map(({ standard: { id, name, contextWindow }, fast }) => {
      const onFast = (model: string): ListedVariant[] => [
        { id: "fast", model },
        ...efforts.map(({ effort }) => ({ id: `${effort}-fast`, effort, model })),
      ];
      const variants = fast ? [...efforts, ...onFast(fast.id)] : efforts;
      return { id, name, limit: { context: contextWindow, output: OUTPUT_LIMIT }, variants };
    });
  });
}

export type KindHeader = "turn" | "title" | "summary" | "aside";

/** What the proxy cannot tell from the body. A header takes no raw CJK, so the directory is encoded. */
export function requestHeaders(directory: string, kind: KindHeader): Record<string, string> {
  return { "x-opencode-directory": encodeURIComponent(directory), "x-cursorx-kind": kind };
}
