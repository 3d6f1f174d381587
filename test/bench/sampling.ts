/** One sample of everything, to see that the measures work. */
export const QUICK = process.argv.includes("--quick");

/** Does the work once, checks it, and gives the milliseconds that count. */
export type Trial = () => number | Promise<number>;

export interface Plan {
  samples: number;
  /** Rounds that come first and do not count. */
  warmUp: number;
  /** Runs before each trial, so that none pays for what the last one left behind. */
  settle?: () => unknown;
}

/** Takes one sample of each side in turn, so that the machine's moods fall on all alike. The lead rotates. */
export async function interleave<Side extends string>(
  trials: Record<Side, Trial>,
  plan: Plan,
): Promise<Record<Side, number[]>> {
  const { samples, warmUp, settle } = QUICK ? { ...plan, samples: 1, warmUp: 0 } : plan;
  const sides = Object.keys(trials) as Side[];
  const times = Object.fromEntries(sides.map((side) => [side, [] as number[]])) as Record<Side, number[]>;
  for (let round = 0; round < warmUp + samples; round++) {
    for (let turn = 0; turn < sides.length; turn++) {
      const side = sides[(round + turn) % sides.length]!;
      await settle?.();
      const ms = await trials[side]();
      if (round >= warmUp) times[side].push(ms);
    }
  }
  return times;
}

export async function medians<Side extends string>(
  trials: Record<Side, Trial>,
  plan: Plan,
): Promise<Record<Side, number>> {
  const times = Object.entries<number[]>(await interleave(trials, plan));
  return Object.fromEntries(times.map(([side, values]) => [side, median(values)])) as Record<Side, number>;
}

/**
 * Takes each side's median in five fresh sets of processes. One process is a little faster or slower than the next for
 * all its life, which no number of samples within it would show.
 */
export async function acrossStarts<Side extends string>(
  measure: () => Promise<Record<Side, number>>,
): Promise<Record<Side, number[]>> {
  const times = {} as Record<Side, number[]>;
  for (let start = 0; start < (QUICK ? 1 : 5); start++) {
    for (const [side, ms] of Object.entries<number>(await measure())) (times[side as Side] ??= []).push(ms);
  }
  return times;
}

export function median(values: readonly number[]): number {
  return quantile(values, 0.5);
}

/** Where the true median lies with about 95% confidence, whatever the distribution. */
export function medianInterval(values: readonly number[]): [low: number, high: number] {
  const spread = Math.min(0.5, 0.98 / Math.sqrt(values.length));
  return [quantile(values, 0.5 - spread), quantile(values, 0.5 + spread)];
}

function quantile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.round((values.length - 1) * share)]!;
}

export async function timed<T>(work: () => T | Promise<T>): Promise<[ms: number, result: T]> {
  const began = performance.now();
  const result = await work();
  return [performance.now() - began, result];
}
