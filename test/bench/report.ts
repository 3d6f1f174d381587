export interface Row {
  name: string;
  /** What was measured on each side, ours first. */
  sides: [string, string];
  figure: number;
  unit: "×" | "%" | " ms" | "";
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
  const { name, sides, figure, unit, atMost, atLeast } = row;
  const bound = atMost ?? atLeast;
  const target = `${atMost === undefined ? "at least" : "at most"} ${bound}${unit}`;
  const verdict = bound === undefined ? "" : `${target.padEnd(15)} ${holds(row) ? "holds" : "MISSED"}`;
  const measured = `${sides[0].padStart(10)} vs ${sides[1].padEnd(10)}`;
  return `  ${name.padEnd(58)} ${measured} ${`${rounded(figure)}${unit}`.padStart(9)}  ${verdict}`.trimEnd();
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
