import type { Quirks } from "../contract.ts";
import type { Director } from "./director.ts";
import type { Flags } from "./flags.ts";
import type { Profile } from "./profile.ts";

/** One start of the CLI. */
export interface Run {
  director: Director;
  quirks: Quirks;
  flags: Flags;
  /** The arguments that are no flags. */
  words: string[];
  profile: Profile;
}
