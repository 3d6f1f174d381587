import { median, medianInterval } from "./sampling.ts";

export interface Row {
  name: string;
  /** What was measured on each side, ours first. */
  sides: [ours: string, baseline?: string];
  figure: number;
  unit: "×" | "%" | "% hidden" | " ms" | "";
  /** A row with neither bound is there for comparison. */
  atMost?: number;
  atLeast?: number;
}

/** Throws if the two sides did not do the same work. */
export type Measure = () => AsyncIterable<Row>;

export function holds({ figure, atMost = Infinity, atLeast = -Infinity }: Row): boolean {
  return figure <= atMost && figure >= atLeast;
}

export function lineOf(row: Row): string {
  const [name, ours, baseline, figure, target] = cellsOf(row);
  const measured = `${ours.padStart(11)}${baseline ? " vs " : "    "}${baseline.padEnd(11)}`;
  return `  ${name.padEnd(72)} ${measured} ${figure.padStart(13)}  ${target.replaceAll("*", "")}`.trimEnd();
}

/** As Markdown. */
export function tableOf(rows: Row[]): string {
  const heading = ["Measure", "Measured", "Baseline", "Figure", "Target"];
  return [heading, heading.map(() => "-"), ...rows.map(cellsOf)].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

function cellsOf(row: Row): [string, string, string, string, string] {
  const { name, sides, figure, unit, atMost, atLeast } = row;
  const bound = atMost ?? atLeast;
  const target = `${atMost === undefined ? "≥" : "≤"} ${bound}${unit.replace(" hidden", "")}`;
  const verdict = bound === undefined ? "" : `${target}, ${holds(row) ? "met" : "**missed**"}`;
  return [name, sides[0], sides[1] ?? "", `${rounded(figure)}${unit}`, verdict];
}

export function count(name: string, figure: number): Row {
  return { name, sides: [String(figure)], figure, unit: "" };
}

export function share(name: string, ours: number, baseline: number): Row {
  return { ...ratio(name, ours, baseline), figure: (100 * ours) / baseline, unit: "%" };
}

/** How much of a cold start's wait is gone. */
export function hidden(name: string, ours: number, cold: number): Row {
  return { ...ratio(name, ours, cold), figure: 100 * (1 - ours / cold), unit: "% hidden" };
}

/** The median of paired differences, with its 95% interval. */
export function added(name: string, ours: number[], baseline: number[]): Row {
  const differences = ours.map((ms, index) => ms - baseline[index]!);
  const doubt = medianInterval(differences).map(rounded).join(" to ");
  const sides: Row["sides"] = [duration(median(ours)), duration(median(baseline))];
  return { name: `${name} (95%: ${doubt} ms)`, sides, figure: median(differences), unit: " ms" };
}

/** The row of a ratio. `show` gives each side its unit. */
export function ratio(name: string, ours: number, baseline: number, show: (value: number) => string = duration): Row {
  return { name, sides: [show(ours), show(baseline)], figure: ours / baseline, unit: "×" };
}

export function duration(ms: number): string {
  return ms < 2_000 ? `${rounded(ms)} ms` : `${(ms / 1_000).toFixed(2)} s`;
}

export function size(bytes: number): string {
  return bytes < 1e6 ? `${rounded(bytes / 1e3)} KB` : `${rounded(bytes / 1e6)} MB`;
}

function rounded(value: number): string {
  if (Number.isInteger(value)) return String(value);
  return value.toFixed(Math.abs(value) < 10 ? 2 : Math.abs(value) < 100 ? 1 : 0);
}
