import { Violation } from "./violation.ts";

/** What the host has put into one conversation. Each prompt and each result is a label, such as `#ask-7`. */
export class Ledger {
  readonly #labels = new Set<string>();
  /** The model stamps each call anew, which tells a call that came twice from one that was made twice. */
  readonly #stamps = new Set<string>();
  #turn = 0;

  get calls(): number {
    return this.#stamps.size;
  }

  ask(turn: number): string {
    this.#turn = turn;
    return this.#add(`ask-${turn}`);
  }

  /** Returns the call's result. */
  run(call: string, stamp: string): string {
    if (this.#stamps.has(stamp)) throw new Violation("ran twice", `the call ${call} came again`);
    if (this.#labels.has(`result-${call}`)) throw new Violation("lost", `the model never got the result of ${call}`);
    if (!call.startsWith(`${this.#turn}-`)) throw new Violation("mixed up", `the call ${call} is another turn's`);
    this.#stamps.add(stamp);
    return this.#add(`result-${call}`);
  }

  /** The model must have known every prompt and result of this conversation, and no other. */
  checkAnswer(said: string): void {
    const list = new RegExp(`Answer ${this.#turn} knows \\[([^\\]]*)\\]$`).exec(said.slice(-100_000))?.[1];
    if (list === undefined) throw new Violation("lost", `the reply ends in ${JSON.stringify(said.slice(-100))}`);
    const known = new Set(list.split(" "));
    const [lacking, foreign] = [[...this.#labels.difference(known)], [...known.difference(this.#labels)]];
    if (lacking.length > 0) throw new Violation("lost", `the model did not know ${lacking.join(", ")}`);
    if (foreign.length > 0) throw new Violation("mixed up", `the model knew ${foreign.join(", ")}`);
  }

  #add(label: string): string {
    this.#labels.add(label);
    return `#${label}`;
  }
}
