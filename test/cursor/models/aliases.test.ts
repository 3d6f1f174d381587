import { expect, test } from "bun:test";
import { listChoices, savedModels } from "../../../src/core/model-choices.ts";
import { createCursor } from "../../../src/cursor/cursor.ts";
import { latestModelsFile } from "../../../src/cursor/models/cache.ts";
import { findModel } from "../../../src/cursor/models/ids.ts";
import { driven } from "../../support/driven.ts";

const aliases = { haiku: "composer-2.5", "composer-2.5": "gpt-5.5", Deep: "gpt-5.5-high", gone: "composer-1" };

test.each(["acp", "print"])("on %s an alias selects its model, and leads to no further alias", async (backend) => {
  await using run = driven({ backend, aliases });
  const session = await run.open({ model: { id: "haiku" } });
  expect(session.model.id).toBe("composer-2.5");
  await session.setModel({ id: "deep", effort: "low" });
  expect(session.model).toMatchObject({ family: "gpt-5.5", effort: "high" });

  await session.checkModel({ id: "haiku" });
  expect(session.model.family).toBe("gpt-5.5");

  await expect(session.checkModel({ id: "gone" })).rejects.toThrow(
    '"composer-1", which the setting `aliases` gives for "gone"',
  );
  for (const id of ["gpt-4o-mini", "constructor"]) {
    await expect(session.setModel({ id })).rejects.toMatchObject({ hint: expect.stringContaining("`aliases`") });
  }
});

test("lists hold each alias once, and the hosts' file follows a change of the setting", async () => {
  await using run = driven({ aliases: { ...aliases, large: "gpt-5.5@1m" } });
  const { models } = await run.cursor.models();
  const listed = (families) =>
    families
      .flatMap(listChoices)
      .map(({ id }) => id)
      .filter((id) => id in aliases);

  expect(listed(models).sort()).toEqual(["Deep", "composer-2.5", "haiku"]);
  expect(findModel({ id: "large" }, models)).toMatchObject({ family: { id: "gpt-5.5" }, contextWindow: 1_000_000 });
  expect(savedModels(latestModelsFile(run.cli.env))).toEqual(models);

  await createCursor({ ...run.options, aliases: {} }).models();
  expect(listed(savedModels(latestModelsFile(run.cli.env)))).toEqual(["composer-2.5"]);
});
