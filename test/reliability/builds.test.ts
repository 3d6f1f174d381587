/** A host's everyday task, on builds and accounts that differ from the usual one. */
import { expect, test } from "bun:test";
import { EVERYDAY_TOOLS, tool } from "../support/openai-host.ts";
import { rig } from "../support/rig.ts";

const BADLY_NAMED = tool("a name/with spaces", "path");

async function readsAFile(turn) {
  await turn.loadBuiltIn();
  await turn.say((await turn.mcp("read", { path: "a.txt" })).text);
}

test.each([{ namesCallsLate: true }, { strictToolLists: true }, { groupsOptions: true, speedOption: "speed" }])(
  "a tool round is one prompt on a build with %j",
  async (quirks) => {
    await using site = await rig({ quirks, model: readsAFile });
    const chat = site.chat({ model: "composer-2.5", tools: [...EVERYDAY_TOOLS, BADLY_NAMED] });

    expect((await chat.work("Read it", () => "plum")).text).toBe("plum");
    expect(site.cli.turns).toMatchObject([{ model: { id: "composer-2.5", options: { fast: "false" } } }]);
  },
);

test("a call without arguments that an old build refuses holds nothing up", async () => {
  await using site = await rig({ quirks: { refusesEmptyArguments: true } });
  site.cli.model = (turn) => turn.mcp("read").then(() => readsAFile(turn));

  expect((await site.chat().work("Read it", ({ arguments: { path } }) => path)).text).toBe("a.txt");
});

test("the model knows a tool whose look-up would go to a file", async () => {
  await using site = await rig({ quirks: { filesLargeLookUps: true } });
  site.cli.model = async (turn) => turn.say((await turn.lookUp("large")).text);
  const large = tool("large", "path");
  large.function.description = `${"Long. ".repeat(2_500)}The last word.`;

  expect((await site.chat({ tools: [large] }).ask("Use it")).text).toStartWith("Large output has been written");
  expect(site.cli.turns[0].prompt).toContain("The last word.");
});

test("the host gets Cursor's own count of the context, where a build gives one", async () => {
  await using site = await rig({ quirks: { reportsUsage: true } });

  expect((await site.chat({ tools: [] }).ask("Hi")).promptTokens).toBeGreaterThan(16_700);
});

test("after a launcher that exits once, ACP is used again", async () => {
  await using site = await rig({ quirks: { failsLaunches: 1 } });

  await Promise.allSettled([site.chat().ask("During the update")]);
  await site.chat().ask("After it");

  expect(site.cli.processes.find(({ pid }) => pid === site.cli.turns.at(-1).pid).argv).toContain("acp");
});

test.each([
  ["acp", { forbidsHeadless: true }, /administrator has disabled headless/],
  ["print", { forbidsHeadless: true }, /administrator has disabled headless/],
  ["print", { introducesAs: "Grok 4.7 256K Extra High" }, /Grok 4\.7/],
])("on %s, %j is an error that names the cause, and is not to be retried", async (backend, quirks, cause) => {
  await using site = await rig({ quirks, settings: { backend } });

  const error = await site
    .chat({ model: "composer-2.5" })
    .ask("Hi")
    .catch((thrown) => thrown);

  expect(error.message).toMatch(cause);
  expect(error.status).toBeWithin(400, 429);
});
