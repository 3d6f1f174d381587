/** The text of `agent models`, which has a row for every combination of a family's options. */
import { stripVTControlCharacters } from "node:util";
import { CursorxError } from "../../core/errors.ts";
import { DEFAULT_CONTEXT_WINDOW, EFFORTS, type ModelInfo } from "../../core/model.ts";
import type { Cli } from "../cli.ts";
import { exitFailure, knownFailure } from "../failures.ts";
import type { ModelsOptions } from "../session.ts";
import { type Choice, parseModelId } from "./ids.ts";

export interface ListingRow extends Choice {
  /** As `--model` takes it. */
  id: string;
  label: string;
}

/** What a label says of a model's options and standing, such as `1M`, `High` or `(default)`. */
const OPTION_WORDS =
  /\((?:default|current|NO ZDR)[^)]*\)|\b(?:[\d.]+[KM]|None|Minimal|Low|Medium|Extra|X?High|Max|Thinking|Fast)\b/g;

/** It also tells a bad key from a lost network, which ACP reports in the same words. */
export async function runListing(cli: Cli, { credentials, signal }: ModelsOptions = {}): Promise<ListingRow[]> {
  const output = await cli.run(["models"], { credentials, signal });
  const rows = output.code === 0 ? parseListing(output.stdout) : [];
  if (rows.length > 0) return rows;
  throw knownFailure(`${output.stderr}\n${output.stdout}`) ?? (output.code === 0 ? noModels() : exitFailure(output));
}

export function noModels(): CursorxError {
  return new CursorxError("model_unavailable", "Cursor lists no models for this account.", {
    hint: "Run `cursorx status` to see who is signed in.",
  });
}

export function parseListing(text: string): ListingRow[] {
  const rows = stripVTControlCharacters(text).matchAll(/^ *([\w.-]+) - (.+)$/gm);
  return Array.from(rows, ([, id, label]) => ({ ...parseModelId(id!), id: id!, label: label! }));
}

/** A label without the words for its options. */
export function familyName(label: string): string {
  return label
    .replace(OPTION_WORDS, "")
    .replace(/[\s\u200b]+/g, " ")
    .trim();
}

/** One model for each family. */
export function foldListing(rows: ListingRow[]): ModelInfo[] {
  const byFamily = Map.groupBy(rows, ({ family }) => family);
  return Array.from(byFamily, ([family, variants]) => describeFamily(family, variants));
}

function describeFamily(id: string, variants: ListingRow[]): ModelInfo {
  const efforts = variants.map(({ effort }) => effort);
  // Beside rows that name an effort, the row that names none is the medium one.
  if (efforts.some(Boolean) && efforts.includes(undefined)) efforts.push("medium");
  return {
    id,
    name: familyName(variants[0]!.label) || id,
    // A label's `1M` is not always the window in use, so it is not believed.
    contextWindow: DEFAULT_CONTEXT_WINDOW,
    contextSizes: [],
    efforts: EFFORTS.filter((effort) => efforts.includes(effort)),
    thinking: variants.some(({ thinking }) => thinking) && variants.some(({ thinking }) => !thinking),
    fast: variants.some(({ fast }) => fast),
  };
}
