/** `--model` takes the ids of `agent models`, one for each combination of a family's options. We never build one. */
import { CursorxError } from "../../core/errors.ts";
import { type AppliedModel, DEFAULT_CONTEXT_WINDOW, type Effort, type ModelRequest } from "../../core/model.ts";
import { spellModel } from "../../core/model-choices.ts";
import { oneLine } from "../../core/printable.ts";
import type { Cli } from "../cli.ts";
import { effectiveCredentials } from "../credentials.ts";
import {
  type Choice,
  expandAlias,
  type ExpandedRequest,
  nearestEffort,
  parseModelId,
  resolveModel,
} from "../models/ids.ts";
import { familyName, type ListingRow, runListing } from "../models/listing.ts";
import { appliedModel, fixedParameters, wantedValues } from "../models/parameters.ts";
import type { ModelsOptions, SessionOptions } from "../session.ts";
import { retrying } from "../waiting.ts";

export interface PickedModel {
  /** For `--model`. */
  id: string;
  applied: AppliedModel;
  /** The list that it was picked from, if it needed one. */
  rows: ListingRow[];
}

/** An id that spells out its options, such as `gpt-5.5[fast=false]`. */
const PRESET = /^\w[\w.-]*\[[\w.,=-]*\]$/;
const SAYS_FAST = /\bfast\b(?!=false)/i;
const EFFORT_WORD = /\b(None|Minimal|Low|Medium|High|Max)\b/;

/** Lists each account's models once, and again only for a model that was not among them. */
export class PrintModelPicker {
  readonly #listings = new Map<string, ListingRow[]>();

  constructor(private readonly cli: Cli) {}

  async pick(named: ModelRequest, { credentials, hooks }: SessionOptions, signal?: AbortSignal): Promise<PickedModel> {
    const request = expandAlias(named, this.cli.aliases);
    const spelled = parseModelId(request.id);
    const verbatim = (id: string): PickedModel => ({ id, applied: toApplied(spelled, id), rows: [] });
    // Cursor takes a preset only byte for byte. Every account has auto, which saves the listing.
    if (PRESET.test(request.id) && !request.options) return verbatim(request.id);
    const [option] = Object.keys({ ...spelled.options, ...request.options });
    if (option !== undefined) {
      const message = `The print backend cannot set the option ${JSON.stringify(option)}.`;
      throw new CursorxError("model_unavailable", message, {
        hint: "Use the acp backend, or Cursor's own id with every option in brackets, such as `composer-2.5[fast=true]`.",
      });
    }
    if (request.id === "auto" && !request.context) return verbatim("auto");

    let rows: ListingRow[];
    try {
      rows = await this.#listingWith(spelled.family, { credentials, signal });
    } catch (thrown) {
      // A wrapper may run the CLI somewhere else, where only that CLI can judge the id.
      if (hooks?.wrapCommand && CursorxError.from(thrown).code === "cli_missing") return verbatim(request.id);
      throw thrown;
    }
    const row = chooseRow(request, rows);
    return { id: row.id, applied: toApplied(row), rows };
  }

  async #listingWith(family: string, options: ModelsOptions): Promise<ListingRow[]> {
    const { cli } = this;
    const account = JSON.stringify(effectiveCredentials(cli.env, options.credentials));
    const known = this.#listings.get(account);
    if (known?.some((row) => row.family === family)) return known;
    const rows = await retrying(() => runListing(cli, options), cli.limits, options.signal);
    this.#listings.set(account, rows);
    return rows;
  }
}

/** The listed model that is nearest to `request`. It throws rather than run another family, price or size. */
export function chooseRow(request: ExpandedRequest, listing: ListingRow[]): ListingRow {
  const choice = resolveModel(request, [...new Set(listing.map(({ family }) => family))]);
  let rows = listing.filter(({ family }) => family === choice.family);
  const prefer = (fits: (row: ListingRow) => boolean): void => {
    if (rows.some(fits)) rows = rows.filter(fits);
  };
  const readLevel = (row: ListingRow): Effort => row.effort ?? "medium";

  const tiers = rows.map(({ fast }) => String(fast ?? false));
  const tier = wantedValues(choice, [{ id: "fast", current: "false", values: tiers }]).get("fast");
  prefer(({ fast }) => String(fast ?? false) === tier);
  if (!request.effort) prefer(({ id }) => id === request.id);
  prefer(({ thinking }) => (thinking ?? false) === (choice.thinking ?? true));
  // The label of a family's default names no effort.
  if (!choice.effort) prefer(({ label }) => !EFFORT_WORD.test(label));
  const level = nearestEffort(choice.effort ?? "medium", rows.map(readLevel));
  return rows.find((row) => readLevel(row) === level)!;
}

/** The error if `name`, by which a run introduces its model, is that of another family or of a dearer tier. */
export function modelMismatch({ id, applied, rows }: PickedModel, name: string): CursorxError | undefined {
  if (applied.family === "auto" || !name) return undefined;
  const isDearer = !applied.fast && SAYS_FAST.test(name) && !applied.family.includes("fast");
  if (!isDearer && !namesAnotherFamily(name, applied.family, rows)) return undefined;
  return new CursorxError("model_unavailable", `Cursor started ${oneLine(name)} although ${id} was asked for.`, {
    hint: "The turn was stopped. Run `cursor-agent update`, then `cursorx doctor --live`.",
  });
}

/** A run spells its model in another way than the list does, so only the words of the family are compared. */
function namesAnotherFamily(name: string, family: string, rows: ListingRow[]): boolean {
  const spell = (text: string): string => splitWords(text).sort().join();
  const spelling = spell(name);
  const listed = rows.filter((row) => spell(row.label) === spelling || spell(row.family) === spelling);
  if (listed.length > 0) return listed.every((row) => row.family !== family);

  // The list lacks the name. It is another family's only if it has a version, and its words contradict this family's.
  const labels = rows.filter((row) => row.family === family).map(({ label }) => label);
  const ownWords = new Set([family, ...labels].flatMap(splitWords));
  const listedWords = new Set(rows.flatMap((row) => splitWords(row.family)));
  const isForeign = (word: string): boolean => !ownWords.has(word);
  const isAnothers = (word: string): boolean => isForeign(word) && listedWords.has(word);
  const { version = [], rest = [] } = Object.groupBy(splitWords(name), (word) =>
    /\d/.test(word) ? "version" : "rest",
  );
  return version.length > 0 && (version.every(isForeign) || rest.every(isForeign) || rest.some(isAnothers));
}

/** `Claude 4.6 Sonnet Thinking` and `claude-sonnet-4-6` both have the words `claude`, `sonnet` and `4.6`. */
function splitWords(name: string): string[] {
  const dotted = familyName(name)
    .toLowerCase()
    .replace(/(\d)-(?=\d)/g, "$1.");
  return dotted.match(/(?!cursor\b)\b[a-z\d][a-z\d.]*/g) ?? [];
}

function toApplied({ family, effort, thinking, fast = false }: Choice, id = ""): AppliedModel {
  const { options } = appliedModel(family, fixedParameters(id));
  return {
    id: spellModel(family, { fast, options }),
    ...(options && { options }),
    family,
    effort,
    thinking: thinking || undefined,
    fast,
    contextWindow: DEFAULT_CONTEXT_WINDOW,
  };
}
