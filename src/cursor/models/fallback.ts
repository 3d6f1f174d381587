import { DEFAULT_CONTEXT_WINDOW, type ModelInfo } from "../../core/model.ts";

const plain = { contextWindow: DEFAULT_CONTEXT_WINDOW, contextSizes: [], efforts: [], thinking: false, fast: false };

/** Shown until the account's own list is known. */
export const FALLBACK_MODELS: ModelInfo[] = [
  { ...plain, id: "auto", name: "Auto" },
  { ...plain, id: "composer-2.5", name: "Composer 2.5", fast: true },
];
