import { expect, test } from "bun:test";
import { readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { NOTHING_SEEN } from "../../src/bridge/match.ts";
import { SessionIndex } from "../../src/bridge/session-index.ts";
import { Memory } from "../../src/engine/memory.ts";
import { sandbox } from "../support/sandbox.ts";

const entryOf = (profile) => ({
  scope: "scope",
  id: profile,
  ref: { backend: "acp", profile, id: profile },
  failures: [],
  seen: NOTHING_SEEN,
  memory: new Memory().record,
});

test("a session that another process took and put back cannot be claimed by its former holder", async () => {
  using box = sandbox();
  const [ours, theirs] = [new SessionIndex(box.home, {}, 10), new SessionIndex(box.home, {}, 10)];
  const name = await ours.put(entryOf("shared"));
  theirs.claim(name);
  await theirs.put(entryOf("shared"));

  expect(ours.claim(name)).toBe(false);
});

test("pruning leaves alone a session that had a turn meanwhile", async () => {
  using box = sandbox();
  const forgotten = [];
  const cursor = {
    async forget({ profile }) {
      forgotten.push(profile);
      if (profile !== "older") return;
      index.claim(names.old);
      await index.put(entryOf("old"));
    },
  };
  const index = new SessionIndex(box.home, cursor, 1);
  const names = {};
  for (const [time, profile] of ["older", "old", "new"].entries()) {
    names[profile] = await index.put(entryOf(profile));
    utimesSync(join(box.home, names[profile]), time + 1, time + 1);
  }
  await index.prune();

  expect(forgotten).toEqual(["older"]);
  expect(readdirSync(box.home)).toHaveLength(2);
});
