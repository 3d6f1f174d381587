import { median, medianInterval } from "./sampling.ts";

export interface Row {
  name: string;
  /** What was measured on each side, ours first. */
  sides: [ours: string, baseline?: string];
  figure: number;
  unit: "×" | "%" | "% hidden" | " ms" | "";
  /** Where the figure may lie, given how far this run's own samples spread. */
  spread?: [low: number, high: number];
  /** A row with neither bound is there for comparison. */
  atMost?: number;
  atLeast?: number;
  /** A detail is printed and checked like any row, but is left off the page. */
  detail?: boolean;
}

/** Throws if the two sides did not do the same work. */
export type Measure = () => AsyncIterable<Row>;

/** A row misses its target only if its whole spread does, so that noise alone fails no run. */
export function holds({ figure, spread = [figure, figure], atMost = Infinity, atLeast = -Infinity }: Row): boolean {
  return spread[0] <= atMost && spread[1] >= atLeast;
}

export function formatLine(row: Row): string {
  const [ours, baseline = ""] = row.sides;
  const measured = `${ours.padStart(11)}${baseline ? " vs " : "    "}${baseline.padEnd(11)}`;
  const spread = row.spread ? `(${row.spread.map(rounded).join(" to ")})` : "";
  const figure = `${(rounded(row.figure) + row.unit).padStart(13)} ${spread.padEnd(16)}`;
  return `  ${row.name.padEnd(64)} ${measured} ${figure} ${formatTarget(row).replaceAll("*", "")}`.trimEnd();
}

/** As Markdown, without the details. */
export function formatTable(rows: Row[]): string {
  const body = rows.filter((row) => !row.detail).map((row) => [row.name, formatResult(row), formatTarget(row)]);
  return [["Measure", "Result", "Target"], ["-", "-", "-"], ...body].map((row) => `| ${row.join(" | ")} |`).join("\n");
}

function formatResult({ sides: [ours, baseline], figure, unit }: Row): string {
  return baseline ? `${rounded(figure)}${unit} (${ours} vs ${baseline})` : ours;
}

function formatTarget(row: Row): string {
  const bound = row.atMost ?? row.atLeast;
  if (bound === undefined) return "";
  const target = `${row.atMost === undefined ? "≥" : "≤"}${bound}${row.unit.replace(" hidden", "")}`;
  return holds(row) ? target : `${target}, **missed**`;
}

export function detail(row: Row): Row {
  return { ...row, detail: true };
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

/** The median of the differences between samples that were taken in pairs. */
export function added(name: string, ours: number[], baseline: number[]): Row {
  return { ...paired(name, ours, baseline, (one, other) => one - other), unit: " ms" };
}

/** The median of the ratios between samples that were taken in pairs. */
export function pairedRatio(name: string, ours: number[], baseline: number[]): Row {
  return paired(name, ours, baseline, (one, other) => one / other);
}

/** Our speed as a share of the baseline's, from times that were taken in pairs. */
export function rate(name: string, ours: number[], baseline: number[]): Row {
  return { ...paired(name, ours, baseline, (one, other) => (100 * other) / one), unit: "%" };
}

function paired(name: string, ours: number[], baseline: number[], compare: (a: number, b: number) => number): Row {
  const figures = ours.map((ms, index) => compare(ms, baseline[index]!));
  return { ...ratio(name, median(ours), median(baseline)), figure: median(figures), spread: medianInterval(figures) };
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
