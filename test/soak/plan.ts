import * as fc from "fast-check";

/** Each mishap, and in how many of a thousand turns it is planned. */
const MISHAPS = {
  // Cursor's own doing.
  crash: 25,
  "network failure": 25,
  "garbage from Cursor": 50,
  stall: 30,
  freeze: 3,
  flood: 10,
  "built-in call": 60,
  // From outside.
  pause: 20,
  "kill of its Cursor": 30,
  "kill of any Cursor": 10,
  "kill of cursorx": 8,
  "restart of cursorx": 8,
  // The host's doing.
  disconnect: 70,
  "garbage from the host": 30,
  "huge result": 40,
  "slow tool": 4,
  subagent: 50,
  // The plan's. It comes once, since the model stays spent.
  "spent model": 2,
};
export type Mishap = keyof typeof MISHAPS;
export const EVERY_MISHAP = Object.keys(MISHAPS) as Mishap[];
const IN_A_TOOL: (Mishap | undefined)[] = ["huge result", "slow tool", "subagent"];

export interface TurnPlan {
  number: number;
  /** How many calls the model makes at once, in each round. */
  rounds: number[];
  mishap: Mishap | undefined;
  /** The round in which the mishap comes. The answer counts as a last round. */
  round: number;
  /** A mishap from outside follows this moment of the round, by `delayMs`. */
  moment: "request" | "model" | "tool";
  delayMs: number;
  /** After a failure the host sends the same again, or else its user says to go on. */
  resends: boolean;
  endsConversation: boolean;
}

const anyMishap = fc.oneof(
  { arbitrary: fc.constant(undefined), weight: Object.values(MISHAPS).reduce((rest, each) => rest - each, 1000) },
  ...EVERY_MISHAP.map((mishap) => ({ arbitrary: fc.constant(mishap), weight: MISHAPS[mishap] })),
);

const anyTurn = fc.record({
  rounds: fc.array(fc.integer({ min: 1, max: 3 }), { maxLength: 3 }),
  mishap: anyMishap,
  round: fc.nat(11),
  moment: fc.constantFrom("request", "model", "tool"),
  delayMs: fc.constantFrom(0, 0, 1, 2, 5, 10, 30, 100),
  resends: fc.boolean(),
  endsConversation: fc.nat(7).map((lot) => lot === 0),
});

/** The seed fixes what happens in each turn. How the turns interleave is left to the machine. */
export async function planTurns(seed: number, count: number): Promise<TurnPlan[]> {
  const turns = await fc.sample(anyTurn, { seed, numRuns: count });
  return turns.map((turn, number) => {
    // Even a short plan has them all.
    const mishap = (number % 2 === 1 ? EVERY_MISHAP[(number - 1) / 2] : undefined) ?? turn.mishap;
    const rounds = turn.rounds.length === 0 && IN_A_TOOL.includes(mishap) ? [1] : turn.rounds;
    // No model's window holds a flood, so nothing may follow one.
    const round = mishap === "flood" ? rounds.length : turn.round % (rounds.length + 1);
    return {
      ...turn,
      number,
      rounds,
      round,
      moment: turn.moment === "tool" && round === rounds.length ? "model" : turn.moment,
      // One process has to serve the whole second half, or no slow leak would show.
      mishap: mishap?.endsWith("of cursorx") && number >= count / 2 ? undefined : mishap,
      endsConversation: turn.endsConversation || mishap === "flood",
    };
  });
}
