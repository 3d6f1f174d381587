import { expect, test } from "bun:test";
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { withAliases } from "../../src/cursor/models/ids.ts";
import { CLAUDE_DEFAULTS } from "../../src/launch/claude-code-models.ts";
import { CODEX_PROGRAM } from "../../src/launch/codex.ts";
import { TOML_FORMAT } from "../../src/launch/config-formats.ts";
import { ProgramMemory } from "../../src/launch/memory.ts";
import { ModelMenu } from "../../src/launch/model-menu.ts";
import { DefaultsGuard, finishLeftGuards } from "../../src/launch/saved-defaults.ts";
import { sandbox } from "../support/sandbox.ts";
import { until } from "../support/waiting.ts";

const family = (id) => ({ id, name: id, contextWindow: 200_000, contextSizes: [], efforts: ["low", "high"] });
const ALIASES = { haiku: "gpt-5.5", cheap: "gpt-5.5", quick: "gpt-5.5-low" };
const MENU = new ModelMenu(withAliases(["auto", "gpt-5.5", "claude-opus-5-5"].map(family), ALIASES), ALIASES);

/** Guards `settings.json` while `saved` is written to it, and gives what is left. */
async function afterSaving(box, before, saved) {
  const file = join(box.home, "settings.json");
  if (before !== undefined) writeFileSync(file, before);
  const memory = new ProgramMemory(join(box.root, "run/claude.json"), "auto");
  {
    await using _ = await DefaultsGuard.start("claude", CLAUDE_DEFAULTS, file, MENU, memory);
    writeFileSync(file, saved);
  }
  const { model, efforts } = await memory.read();
  return { text: existsSync(file) ? readFileSync(file, "utf8") : undefined, model, efforts };
}

test.each([
  ["a file that was not there", undefined, '{"model":"gpt-5.5"}', undefined],
  ["a file in which an alias was saved", "{}", '{"model":"cheap"}', "{}"],
  [
    "the layout",
    '\uFEFF{\r\n\t"model": "sonnet" // mine\r\n}',
    '{"model":"gpt-5.5"}',
    '\uFEFF{\r\n\t"model": "sonnet" // mine\r\n}',
  ],
  [
    "another change in the same write",
    '{"model":"sonnet"}',
    '{\n  "model": "gpt-5.5",\n  "a": 1\n}',
    '{\n  "model": "sonnet",\n  "a": 1\n}',
  ],
])("putting a model back keeps %s", async (_, before, saved, text) => {
  using box = sandbox();

  expect(await afterSaving(box, before, saved)).toMatchObject({ text, model: "gpt-5.5" });
});

test.each(['{"model":"claude-opus-5-5"}', '{"model":"haiku"}', '{"model":"glm-5"}', "{}", '{"model":"gpt-5.5"'])(
  "%s, written by another hand, stays",
  async (text) => {
    using box = sandbox();

    expect(await afterSaving(box, '{"model":"sonnet"}', text)).toEqual({ text, model: undefined, efforts: {} });
  },
);

test.each([
  ["the program", "writer", "sonnet"],
  ["the program behind a version manager's shim", "shim", "sonnet"],
  ["a plain claude", "stranger", "haiku"],
])("a choice is put back only if this run saved it: %s", async (_, started, model) => {
  using box = sandbox();
  const file = join(box.home, "settings.json");
  writeFileSync(file, '{"model":"sonnet"}');
  await using shim = Bun.spawn(["sh", "-c", "exec 3<&0; cat <&3 & echo $!; wait"], { stdin: "pipe" });
  await using stranger = Bun.spawn(["cat"], { stdin: "pipe" });
  const writer = Number(Buffer.from((await shim.stdout.getReader().read()).value));
  const defaults = { ...CLAUDE_DEFAULTS, watchSaves: () => ({ findWriter: () => writer, [Symbol.dispose]() {} }) };
  {
    const memory = new ProgramMemory(join(box.root, "run/claude.json"), "auto");
    await using guard = await DefaultsGuard.start("claude", defaults, file, MENU, memory);
    guard.follow({ writer, shim: shim.pid, stranger: stranger.pid }[started]);
    writeFileSync(file, '{"model":"haiku"}');
  }
  await shim.stdin.end();

  expect(JSON.parse(readFileSync(file, "utf8"))).toEqual({ model });
});

test("an edit that comes right after this run's save is not taken for that save", async () => {
  using box = sandbox();
  const file = join(box.home, "settings.json");
  writeFileSync(file, '{"model":"sonnet"}');
  const memory = new ProgramMemory(join(box.root, "run/claude.json"), "auto");
  {
    await using guard = await DefaultsGuard.start("claude", CLAUDE_DEFAULTS, file, MENU, memory);
    guard.follow(process.pid);
    writeFileSync(`${file}.lock`, "");
    writeFileSync(`${file}.tmp.${process.pid}.0`, '{"model":"gpt-5.5"}');
    renameSync(`${file}.tmp.${process.pid}.0`, file);
    await until(async () => (await memory.read()).model);
    writeFileSync(file, '{"model":"opus"}');
  }

  expect(readFileSync(file, "utf8")).toBe('{"model":"opus"}');
});

test("takes out only the efforts of Cursor's models", async () => {
  using box = sandbox();
  const [theirs, ours] = ["claude-opus-5-5", "claude-5.5-opus"].map((id) => ({ [id]: { effortLevel: "low" } }));
  const { text, efforts } = await afterSaving(box, "{}", JSON.stringify({ modelSettings: { ...theirs, ...ours } }));

  expect([JSON.parse(text), efforts]).toEqual([{ modelSettings: theirs }, { "claude-opus-5-5": "low" }]);
});

test("the empty entry that `/effort auto` saves is taken out, and the effort is forgotten", async () => {
  using box = sandbox();
  await afterSaving(box, "{}", '{"modelSettings":{"gpt-5.5":{"effortLevel":"low"}}}');

  expect(await afterSaving(box, "{}", '{"modelSettings":{"gpt-5.5":{}}}')).toEqual({ text: "{}", efforts: {} });
});

test("a window that /autocompact saves for a Cursor model stays, and is no choice of effort", async () => {
  using box = sandbox();
  const saved = JSON.stringify({ modelSettings: { "gpt-5.5": { autoCompactWindow: 150_000 } } });

  expect(await afterSaving(box, "{}", saved)).toMatchObject({ text: saved });
});

test("an alias that is chosen in Codex is remembered with its own effort, which outranks the picker's", () => {
  const now = { model: "quick", model_reasoning_effort: "high" };
  const { choices } = CODEX_PROGRAM.savedDefaults.separate({
    before: {},
    now,
    menu: MENU,
    savedByProgram: false,
    since: 0,
  });

  expect(new ModelMenu(MENU.families, ALIASES, choices.efforts).require(choices.model).effort).toBe("low");
});

test("a file that is a link stays one, with its mode", async () => {
  using box = sandbox();
  const [target, link] = [join(box.root, "dotfile"), join(box.home, "settings.json")];
  writeFileSync(target, "", { mode: 0o640 });
  symlinkSync(target, link);

  expect((await afterSaving(box, "{}", '{"model":"auto"}')).text).toBe("{}");
  expect([lstatSync(link).isSymbolicLink(), statSync(target).mode & 0o777]).toEqual([true, 0o640]);
});

test.each([
  ["is free", 2147483646],
  ["is another process's by now", process.pid],
])("the next run finishes a guard that nothing took over, and whose id %s", async (_, pid) => {
  using box = sandbox();
  const [file, folder] = [join(box.home, "settings.json"), join(box.root, "run")];
  const memory = new ProgramMemory(join(folder, "claude.json"), "auto");
  const record = { file, own: { model: "sonnet" }, families: MENU.families, memory, since: 0, ownerStart: "earlier" };
  mkdirSync(folder);
  writeFileSync(join(folder, `claude.${pid}.guard`), JSON.stringify(record));
  writeFileSync(file, '{"model":"gpt-5.5"}');
  await finishLeftGuards("claude", CLAUDE_DEFAULTS, folder);

  expect([JSON.parse(readFileSync(file, "utf8")), (await memory.read()).model]).toEqual([
    { model: "sonnet" },
    "gpt-5.5",
  ]);
});

test("a guard is left alone while its run goes on", async () => {
  using box = sandbox();
  const folder = join(box.root, "run");
  const memory = new ProgramMemory(join(folder, "claude.json"), "auto");
  await using _ = await DefaultsGuard.start("claude", CLAUDE_DEFAULTS, join(box.home, "settings.json"), MENU, memory);
  await finishLeftGuards("claude", CLAUDE_DEFAULTS, folder);

  expect(existsSync(join(folder, `claude.${process.pid}.guard`))).toBe(true);
});

test.each([
  ["a = '''\nmodel = \"x\"\n'''\n'model' = 'x' # mine\n", "y", "a = '''\nmodel = \"x\"\n'''\n'model' = \"y\" # mine\n"],
  ['model = "x"\r\n[t]\r\nmodel = "x"\r\n', undefined, '[t]\r\nmodel = "x"\r\n'],
  ['[t]\r\nmodel = "x"\r\n', "y", 'model = "y"\r\n[t]\r\nmodel = "x"\r\n'],
])("sets only the top-level key of %j", (text, value, expected) => {
  expect(TOML_FORMAT.set(text, "model", value)).toBe(expected);
});
