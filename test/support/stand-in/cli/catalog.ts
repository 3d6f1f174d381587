export interface Parameter {
  id: string;
  values: string[];
  initial: string;
}

export interface Family {
  id: string;
  name: string;
  parameters: Parameter[];
  /** Its spelling in `agent models`, where that differs. */
  listedAs?: string;
}

/** A row of `agent models`. */
export interface Variant {
  id: string;
  label: string;
  /** What print mode's `init` calls it. */
  introduction: string;
  family: Family;
}

const LEVELS = ["effort", "reasoning", "reasoning_effort"];
const FAST = "*false true";

/** A star marks a parameter's default. */
export const FAMILIES: Family[] = [
  family("default", "Auto", {}, "auto"),
  family("grok-4.7", "Grok 4.7", {
    context: "*256k 500k",
    reasoning_effort: "low medium *high xhigh",
    fast: "false *true",
  }),
  family("composer-2.5", "Composer 2.5", { fast: "false *true" }),
  family("claude-opus-5-5", "Claude Opus 5.5", {
    context: "*300k 1m",
    effort: "low *medium high xhigh max",
    fast: FAST,
  }),
  family("gpt-5.6-sol", "GPT-5.6 Sol", {
    context: "*272k 1m",
    reasoning: "none low *medium high xhigh max",
    fast: FAST,
  }),
  family("gpt-5.5", "GPT-5.5", { context: "*272k 1m", reasoning: "none low *medium high extra-high", fast: FAST }),
  family("gemini-3.8-flash", "Gemini 3.8 Flash", { reasoning_effort: "low medium *high" }),
  family(
    "claude-sonnet-4-6",
    "Claude Sonnet 4.6",
    { thinking: "false *true", context: "*200k 1m", effort: "low *medium high max" },
    "claude-4.6-sonnet",
  ),
  family("gpt-5.3-codex", "Codex 5.3", { reasoning: "low *medium high extra-high", fast: FAST }),
];

export function family(id: string, name: string, options: Record<string, string>, listedAs?: string): Family {
  const parameters = Object.entries(options).map(([id, list]) => ({
    id,
    values: list.replace("*", "").split(" "),
    initial: /\*(\S+)/.exec(list)![1]!,
  }));
  return { id, name, parameters, listedAs };
}

export function isThoughtLevel({ id }: Parameter): boolean {
  return id === "thinking" || LEVELS.includes(id);
}

/** The one combination that a client without the model picker can choose. */
export function presetId({ id, parameters }: Family): string {
  return `${id}[${parameters.map((parameter) => `${parameter.id}=${parameter.initial}`).join(",")}]`;
}

export function titled(value: string): string {
  if (value === "xhigh" || value === "extra-high") return "Extra High";
  return /^\d/.test(value) ? value.toUpperCase() : value[0]!.toUpperCase() + value.slice(1);
}

export function variants(family: Family): Variant[] {
  const has = (id: string) => family.parameters.some((parameter) => parameter.id === id);
  const large = family.parameters.some(({ values }) => values.includes("1m"));
  const context = family.parameters.find(({ id }) => id === "context")?.initial;
  let rows = levelSuffixes(family).map(([id, label, level]) => ({
    id: `${family.listedAs ?? family.id}${id}`,
    label: `${family.name}${large ? " 1M" : context && label ? " " : ""}${label}`,
    introduction: [family.name, ...[context, level].flatMap((word) => (word ? titled(word) : []))].join(" "),
    family,
  }));
  for (const twin of ["thinking", "fast"].filter(has)) {
    rows = rows.flatMap((row) => {
      const [label, introduction] = [`${row.label} ${titled(twin)}`, `${row.introduction} ${titled(twin)}`];
      return [row, { id: `${row.id}-${twin}`, label, introduction, family }];
    });
  }
  return rows;
}

/** The default level goes unnamed in the label. Sonnet 4.6 lists no other, and Codex spells two in its own way. */
function levelSuffixes(family: Family): [id: string, label: string, level?: string][] {
  const level = family.parameters.find(({ id }) => LEVELS.includes(id));
  if (!level) return [["", ""]];
  const respelled: Record<string, string> = family.id === "gpt-5.3-codex" ? { medium: "", "extra-high": "-xhigh" } : {};
  return (family.id === "claude-sonnet-4-6" ? [level.initial] : level.values).map((value) => [
    respelled[value] ?? `-${value}`,
    value === level.initial ? "" : ` ${titled(value)}`,
    value,
  ]);
}
