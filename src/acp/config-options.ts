/** A conversation's choices as the editor's modes and config options. The model's options all travel in its id. */
import type * as acp from "@agentclientprotocol/sdk";
import type { Choices } from "../agent/setup.ts";
import { MODES } from "../agent/options.ts";
import { CursorxError } from "../core/errors.ts";
import { EFFORTS, type ModelInfo } from "../core/model.ts";
import { listEfforts, type ModelSpelling, parseContextSize, spellModel } from "../core/model-choices.ts";
import { didYouMean } from "../core/suggest.ts";
import { findModel, type FoundModel, nearestEffort } from "../cursor/models/ids.ts";

/** What there is to choose from. */
export interface Offer {
  models: ModelInfo[];
  /** The editor can show an option as a switch. */
  switches: boolean;
  /** The command was started with `--read-only`, which no mode may lift. */
  onlyReadOnly: boolean;
}

const READ_ONLY = "read-only";
const ALL_MODES: acp.SessionMode[] = [
  { id: "agent", name: "Agent", description: "Edits files and runs commands" },
  { id: "plan", name: "Plan", description: "Makes a plan first" },
  { id: "ask", name: "Ask", description: "Answers questions. It is asked not to write, but nothing stops it" },
  { id: READ_ONLY, name: "Read-only", description: "Can neither write nor run a command" },
];

/** One of a model's options, and how a value of it changes the model's id. */
interface Selector {
  id: string;
  name: string;
  category: string;
  current: string;
  values: string[];
  spell(value: string): ModelSpelling;
}

export function describeModes({ mode, readOnly }: Choices, offer: Offer): acp.SessionModeState {
  return { currentModeId: readOnly || offer.onlyReadOnly ? READ_ONLY : mode, availableModes: listModes(offer) };
}

export function describeOptions(choices: Choices, offer: Offer): acp.SessionConfigOption[] {
  const { currentModeId, availableModes } = describeModes(choices, offer);
  const modes = availableModes.map(({ id, name, description }) => ({ value: id, name, description }));
  const found = lookUp(choices.model, offer.models);
  const models = offer.models.map(({ id, name }) => ({ value: id, name }));
  // Until the account's list is known, the model may be missing from it.
  if (!found) models.push({ value: choices.model, name: choices.model });
  return [
    { id: "mode", name: "Mode", category: "mode", type: "select", currentValue: currentModeId, options: modes },
    {
      id: "model",
      name: "Model",
      category: "model",
      type: "select",
      currentValue: found?.family.id ?? choices.model,
      options: models,
    },
    ...(found ? listSelectors(found) : []).map((selector) => describeSelector(selector, offer)),
  ];
}

/** The choices that a mode stands for. Throws for one that is not on offer. */
export function changeMode(id: string, offer: Offer): { mode: Choices["mode"]; readOnly: boolean } {
  const offered = listModes(offer).map((mode) => mode.id);
  requireAmong("mode", id, offered);
  return { mode: MODES.find((mode) => mode === id) ?? "agent", readOnly: id === READ_ONLY };
}

/** The id of the `current` model once an option is set. Throws for an option or a value that is not on offer. */
export function changeModel(option: string, value: string, current: string, models: ModelInfo[]): string {
  // Another model starts at its own defaults, with Fast off.
  if (option === "model") {
    findModel({ id: value }, models);
    return value === lookUp(current, models)?.family.id ? current : value;
  }
  const found = findModel({ id: current }, models);
  const selectors = listSelectors(found);
  requireAmong("option", option, ["mode", "model", ...selectors.map(({ id }) => id)]);
  requireAmong(option, value, selectors.find(({ id }) => id === option)!.values);

  const spellings = selectors.map((selector) => selector.spell(selector.id === option ? value : selector.current));
  const spelling = spellings.reduce((all, one) => ({ ...all, ...one, options: { ...all.options, ...one.options } }));
  const model = spellModel(found.family.id, spelling);
  if (lookUp(model, models)?.family === found.family) return model;
  // An id that ends in `-max` may be another family's, so the effort is then spelled as an option.
  const { effort = "", options, ...rest } = spelling;
  return spellModel(found.family.id, { ...rest, options: { ...options, ...(effort && { effort }) } });
}

function listModes({ onlyReadOnly }: Offer): acp.SessionMode[] {
  return ALL_MODES.filter(({ id }) => !onlyReadOnly || id === READ_ONLY);
}

function lookUp(id: string, models: ModelInfo[]): FoundModel | undefined {
  try {
    return findModel({ id }, models);
  } catch {
    // The first prompt says that the account lacks it.
    return undefined;
  }
}

/** The options that leave a choice. */
function listSelectors({ family, choice, contextWindow }: FoundModel): Selector[] {
  const efforts = listEfforts(family);
  const wantedEffort = family.thinking && choice.thinking === false ? "none" : choice.effort;
  const defaultSize = family.contextSizes.find((size) => parseContextSize(size) === family.contextWindow);
  const selectors: Selector[] = [
    {
      id: "effort",
      name: "Effort",
      category: "thought_level",
      current: nearestEffort(wantedEffort ?? family.defaultEffort ?? "medium", efforts) ?? "",
      values: efforts,
      spell: (value) => ({
        effort: EFFORTS.find((effort) => effort === value),
        thinking: family.thinking && value !== "none",
      }),
    },
    {
      id: "context",
      name: "Context",
      category: "model_config",
      current: family.contextSizes.find((size) => parseContextSize(size) === contextWindow) ?? defaultSize ?? "",
      values: family.contextSizes,
      spell: (size) => (size === defaultSize ? {} : { size }),
    },
    {
      id: "fast",
      name: "Fast",
      category: "speed",
      current: String(choice.fast ?? false),
      values: family.fast ? ["false", "true"] : [],
      spell: (value) => ({ fast: value === "true" }),
    },
    ...(family.options ?? []).map(({ id, name, values, default: usual }): Selector => {
      const current = values.find((value) => value.toLowerCase() === choice.options?.[id.toLowerCase()]) ?? usual;
      const spell = (value: string): ModelSpelling => (value === usual ? {} : { options: { [id]: value } });
      return { id, name, category: "model_config", current, values, spell };
    }),
  ];
  return selectors.filter(({ values }) => values.length > 1);
}

function describeSelector({ id, name, category, current, values }: Selector, offer: Offer): acp.SessionConfigOption {
  const about = { id, name, category, ...(id === "fast" && { description: "Answers sooner, and costs more" }) };
  const isSwitch = values.every((value) => value === "true" || value === "false");
  if (isSwitch && offer.switches) return { ...about, type: "boolean", currentValue: current === "true" };
  const options = values.map((value) => ({
    value,
    name: isSwitch ? `${name} ${value === "true" ? "on" : "off"}` : value,
  }));
  return { ...about, type: "select", currentValue: current, options };
}

function requireAmong(noun: string, typed: string, known: string[]): void {
  if (known.includes(typed)) return;
  throw new CursorxError("usage", `There is no ${noun} ${JSON.stringify(typed)} here.`, {
    hint: didYouMean(typed, known),
  });
}
