import { expect, test } from "bun:test";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { decodeContextSize, readContextSize } from "../../../src/cursor/acp/context-size.ts";
import { driven, say } from "../../support/driven.ts";
import { sandbox } from "../../support/sandbox.ts";
import { field, openStore, rootBlob, writeCheckpoint } from "../../support/stand-in/store.ts";

const COUNT = { usedTokens: 28_484, sizeTokens: 272_000 };
const ROOT = rootBlob(COUNT.usedTokens, COUNT.sizeTokens);

const contents = (folder) => readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "hex")]);

function closedStore(folder, name = "store.db") {
  const store = openStore(join(folder, name));
  writeCheckpoint(store, ROOT);
  store.close();
  return join(folder, name);
}

test("a turn ends with Cursor's own count, which can also be asked in mid-turn", async () => {
  let midTurn;
  await using site = driven({ quirks: { storesContextSize: { ownTokens: 28_000 } } });
  const session = await site.open();
  site.cli.model = async (turn) => {
    await turn.ls(".");
    midTurn = session.contextSize();
    await turn.say("word ".repeat(800));
  };
  expect(session.contextSize()).toBeUndefined();

  const [{ usage }] = (await say(session)).all("usage");

  expect(midTurn.usedTokens).toBeWithin(28_001, 28_100);
  expect(usage.window.usedTokens).toBeWithin(29_000, 29_200);
  expect(usage.window).toEqual({ usedTokens: session.contextSize().usedTokens, sizeTokens: 200_000 });
});

test("reading a closed store changes no file and adds none, whatever its name", () => {
  using box = sandbox();
  const path = closedStore(box.workspace, "a b?c#d%20é.db");
  const before = contents(box.workspace);

  expect(readContextSize(path)).toEqual(COUNT);
  expect(contents(box.workspace)).toEqual(before);
});

test("a store that another process is writing gives its last whole checkpoint, and stays as it is", async () => {
  using box = sandbox();
  const path = join(box.workspace, "store.db");
  const script = `
    import { openStore, rootBlob, writeCheckpoint } from ${JSON.stringify(join(import.meta.dir, "../../support/stand-in/store.ts"))};
    const store = openStore(${JSON.stringify(path)});
    writeCheckpoint(store, rootBlob(${COUNT.usedTokens}, ${COUNT.sizeTokens}));
    store.run("BEGIN EXCLUSIVE");
    writeCheckpoint(store, rootBlob(5, 200000));
    console.log("writing");
    await Bun.stdin.text();
    store.run("COMMIT");`;
  await using writer = Bun.spawn([process.execPath, "-e", script], { stdin: "pipe" });
  await writer.stdout.getReader().read();
  const before = contents(box.workspace);

  expect(readContextSize(path)).toEqual(COUNT);
  expect(contents(box.workspace)).toEqual(before);
  await writer.stdin.end();
  expect(await writer.exited).toBe(0);
});

test.each([
  ["no counts", field(1, [1, 2, 3])],
  ["counts that are a number", field(5, 7)],
  ["no window", field(5, field(1, 500))],
  ["nothing used", [...rootBlob(0, 200_000)]],
  ["timestamps in place of counts", [...rootBlob(1_790_000_000, 1_790_000_001)]],
  ["its end cut off", [...ROOT.subarray(0, -1)]],
])("a root with %s gives no count", (_, bytes) => {
  expect(decodeContextSize(Uint8Array.from(bytes))).toBeUndefined();
});

test("fields that are unknown, of any wire type, do not hide the count", () => {
  const id = fc.integer({ min: 6, max: 5000 });
  const unknown = fc.oneof(
    fc.tuple(id, fc.maxSafeNat()).map(([at, value]) => field(at, value)),
    fc.tuple(id, fc.uint8Array()).map(([at, value]) => field(at, [...value])),
    fc.constantFrom([6 * 8 + 1, ...Array(8).fill(0xff)], [7 * 8 + 5, ...Array(4).fill(0x2a)]),
  );
  const property = fc.property(fc.array(unknown), fc.array(unknown), (before, after) => {
    expect(decodeContextSize(Uint8Array.from([...before.flat(), ...ROOT, ...after.flat()]))).toEqual(COUNT);
  });
  void fc.assert(property, { seed: 1 });
});

test("damage to a root or to the store gives a count that could be true, or none", () => {
  using box = sandbox();
  const path = closedStore(box.workspace);
  const whole = readFileSync(path);
  const damaged = (bytes) =>
    fc
      .tuple(fc.array(fc.tuple(fc.nat(bytes.length - 1), fc.nat(255))), fc.nat(4 * bytes.length))
      .map(([changes, end]) => {
        const copy = Uint8Array.from(bytes);
        for (const [at, byte] of changes) copy[at] = byte;
        return copy.subarray(0, end);
      });
  const isSound = (count) =>
    !count || (Number.isSafeInteger(count.usedTokens) && count.usedTokens > 0 && count.sizeTokens <= 100_000_000);
  const readCopy = (bytes) => (writeFileSync(path, bytes), readContextSize(path));

  const roots = fc.oneof(damaged(ROOT), fc.uint8Array());
  void fc.assert(
    fc.property(roots, (bytes) => isSound(decodeContextSize(bytes))),
    { seed: 1, numRuns: 5000 },
  );
  void fc.assert(
    fc.property(damaged(whole), (bytes) => isSound(readCopy(bytes))),
    { seed: 1, numRuns: 300 },
  );
});
