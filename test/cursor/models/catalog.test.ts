import { expect, test } from "bun:test";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { savedModels } from "../../../src/core/model-choices.ts";
import { createCursor } from "../../../src/cursor/cursor.ts";
import { latestModelsFile } from "../../../src/cursor/models/cache.ts";
import { FALLBACK_MODELS } from "../../../src/cursor/models/fallback.ts";
import { driven } from "../../support/driven.ts";

const ids = ({ models }) => models.map(({ id }) => id);

function rewriteCache(run, change) {
  const folder = dirname(latestModelsFile(run.cli.env));
  for (const file of readdirSync(folder).map((name) => join(folder, name))) {
    writeFileSync(file, change(readFileSync(file, "utf8")));
  }
}

test("one process serves any number of callers, and later runs need none", async () => {
  await using run = driven();
  const [list] = await Promise.all(Array.from({ length: 20 }, () => run.cursor.models()));
  expect(list.models).toContainEqual({
    id: "claude-sonnet-4-6",
    name: "Claude Sonnet 4.6",
    contextWindow: 200_000,
    contextSizes: ["200k", "1m"],
    efforts: ["low", "medium", "high", "max"],
    defaultEffort: "medium",
    thinking: true,
    fast: false,
  });
  expect(await createCursor(run.options).models()).toEqual({ models: list.models, source: "cache" });
  expect(savedModels(latestModelsFile(run.cli.env))).toEqual(list.models);
  expect([run.cli.processes.length, run.cli.living(), run.profiles()]).toEqual([1, [], []]);
});

test("accounts do not share a list, and the cache holds no key", async () => {
  await using run = driven({ quirks: { accounts: { key_one: ["default"], key_two: ["gpt-5.5"] } } });
  for (const source of ["account", "cache"]) {
    for (const [apiKey, id] of [
      ["key_one", "auto"],
      ["key_two", "gpt-5.5"],
    ]) {
      expect(await run.cursor.models({ credentials: { apiKey } })).toMatchObject({ source, models: [{ id }] });
    }
  }
  rewriteCache(run, (text) => (expect(text).not.toContain("key_"), text));
});

test.each(["", '{"savedAt":1,"models":[{"id":', '{"savedAt":1,"models":[{"id":1}]}'])(
  "the damaged cache %j is rebuilt",
  async (damage) => {
    await using run = driven();
    const { models } = await run.cursor.models();
    rewriteCache(run, () => damage);
    expect(await run.cursor.models()).toEqual({ models, source: "account" });

    writeFileSync(latestModelsFile(run.cli.env), damage);
    expect(await run.cursor.models()).toEqual({ models, source: "cache" });
    expect(savedModels(latestModelsFile(run.cli.env))).toEqual(models);
  },
);

test("an old list is refreshed, and still serves when that fails", async () => {
  await using run = driven();
  const { models } = await run.cursor.models();
  rewriteCache(run, (text) => JSON.stringify({ ...JSON.parse(text), savedAt: 1 }));
  run.cli.quirks = { offline: true };
  expect(await run.cursor.models({ discover: "never" })).toEqual({ models, source: "cache" });
  expect(await run.cursor.models()).toMatchObject({ models, source: "cache", error: { code: "network" } });
});

test.each([
  ["signed_out", { quirks: { signedOut: true } }],
  ["cli_missing", { env: { CURSOR_AGENT_PATH: "/nowhere" } }],
  ["timeout", { quirks: { hangsOn: "start" }, limits: { startMs: 50 } }],
])("after %s the fallback comes with the reason", async (code, options) => {
  await using run = driven(options);
  expect(await run.cursor.models()).toMatchObject({ models: FALLBACK_MODELS, source: "fallback", error: { code } });
  expect([run.cli.living(), run.profiles()]).toEqual([[], []]);
});

test("one caller's abort does not spoil another's answer", async () => {
  await using run = driven();
  const lists = await Promise.all([run.cursor.models({ signal: AbortSignal.abort() }), run.cursor.models()]);
  expect(lists).toMatchObject([{ error: { code: "cancelled" } }, { source: "account" }]);
});

test("on print, `agent models` gives the same families", async () => {
  await using run = driven();
  const overAcp = await run.cursor.models();
  const listed = await createCursor({ ...run.options, backend: "print" }).models();
  expect([listed.source, ids(listed).sort()]).toEqual(["account", ids(overAcp).sort()]);
});

test("a cache that cannot be written costs nothing but speed", async () => {
  await using run = driven();
  run.put("home/.cache", "a file in the way");
  expect(await run.cursor.models()).toMatchObject({ source: "account" });
});
