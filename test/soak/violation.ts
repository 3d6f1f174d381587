export type Check =
  | "wasted prompt"
  | "ran twice"
  | "lost"
  | "mixed up"
  | "hang"
  | "stale state"
  | "failed without cause"
  | "process leak"
  | "descriptor leak"
  | "profile leak"
  | "file leak";

/** How long to wait before something counts as this violation, in milliseconds. */
export type Patience = (check: Check) => number;

/** A promise of cursorx's that the soak saw broken. */
export class Violation extends Error {
  constructor(
    readonly check: Check,
    detail: string,
  ) {
    super(`${check}: ${detail}`);
  }
}

/** Settles like `work`, unless that takes longer than any machine should need. */
export async function unlessHung<T>(work: Promise<T>, patience: Patience, what: string): Promise<T> {
  const patienceMs = patience("hang");
  const { promise: overdue, reject } = Promise.withResolvers<never>();
  const timer = setTimeout(() => reject(new Violation("hang", `${what} took over ${patienceMs} ms`)), patienceMs);
  return Promise.race([work, overdue]).finally(() => clearTimeout(timer));
}
