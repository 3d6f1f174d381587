import { expect, test } from "bun:test";
import { truncateSync } from "node:fs";
import { join } from "node:path";
import { foldersOf } from "../../src/core/folders.ts";
import { defaultMaxAgents, loadSettings, settingsFile } from "../../src/core/settings.ts";
import { sandbox } from "../support/sandbox.ts";

async function load(saved, variables = {}, flags = {}) {
  using box = sandbox();
  if (saved !== undefined) await Bun.write(settingsFile(box.env), saved);
  return await loadSettings({ ...box.env, ...variables }, flags).catch((error) => error);
}

test("a flag beats a variable, which beats the file, which beats the default", async () => {
  const saved = JSON.stringify({ model: "file", maxAgents: 2, titles: "model" });

  expect(
    await load(saved, { CURSORX_MODEL: "variable", CURSORX_MAX_AGENTS: "3" }, { model: "flag", print: true }),
  ).toEqual({
    model: "flag",
    maxAgents: 3,
    titles: "model",
    aliases: {},
    fallbackModels: [],
    backend: "acp",
    idleMinutes: 10,
    maxPromptsPerHour: 500,
    maxToolCalls: 0,
    warm: false,
    maxMode: false,
  });
});

test.each([
  [{ CURSORX_MAX_MODE: "1" }, { maxMode: true }],
  [{ CURSORX_WARM: "1" }, { warm: true }],
  [{ CURSORX_WARM: "False" }, { warm: false }],
  [{ CURSORX_MAX_PROMPTS_PER_HOUR: "0" }, { maxPromptsPerHour: 0 }],
  [
    { CURSORX_FALLBACK_MODELS: "gpt[effort=high,fast=true], auto," },
    { fallbackModels: ["gpt[effort=high,fast=true]", "auto"] },
  ],
  [
    { CURSORX_ALIASES: "haiku = composer-2.5,big=gpt[a=1,b=2]" },
    { aliases: { haiku: "composer-2.5", big: "gpt[a=1,b=2]" } },
  ],
  [{ CURSORX_ALIASES: '{"haiku": "composer-2.5"}' }, { aliases: { haiku: "composer-2.5" } }],
])("%j gives %j", async (variables, settings) => {
  expect(await load('{"warm": true}', variables)).toMatchObject(settings);
});

test.each([
  ["a byte-order mark and CRLF", '\uFEFF{\r\n  "maxAgents": 2\r\n}\r\n'],
  ["comments and a trailing comma", '{\n  // Small laptop\n  "maxAgents": 2,\n}'],
  ["a comment in Latin-1", Buffer.from('// Für den Laptop\n{"maxAgents": 2}', "latin1")],
  ["a number in quotes", '{"maxAgents": "2"}'],
])("a file with %s works", async (_name, saved) => {
  expect((await load(saved)).maxAgents).toBe(2);
});

test.each([
  [2, 4],
  [15.5, 8],
  [64, 12],
])("%d GiB of memory allow %d agents by default", (gibibytes, maxAgents) => {
  expect(defaultMaxAgents(gibibytes * 2 ** 30)).toBe(maxAgents);
});

test("a file of 1 GB is refused for its size", async () => {
  using box = sandbox();
  await Bun.write(settingsFile(box.env), "{}");
  truncateSync(settingsFile(box.env), 2 ** 30);

  await expect(loadSettings(box.env)).rejects.toThrow(/config\.json: it is larger than 4 MB/);
});

test("an empty file is no settings", async () => {
  expect(await load("\r\n")).toEqual(await load(undefined));
});

test.each([
  ['{"model": ', /Cannot read .*config\.json: /],
  ['{"model": "auto"}, "approve": "none"}', /config\.json: end of file expected at line 1, column 18/],
  ['{"model": "auto"}\n{"approve": "none"}', /config\.json: end of file expected at line 2, column 1/],
  [Buffer.from('{"recordDir": "~/Aufträge"}', "latin1"), /"recordDir" in .*config\.json must be .* UTF-8/],
  ["[]", /config\.json must hold a JSON object/],
  ['{"maxAgent": 2}', /config\.json has the unknown setting "maxAgent"\. Did you mean maxAgents\?/],
  ['{"maxAgents": 0}', /"maxAgents" in .*config\.json must be a whole number from 1 up, not 0/],
  ['{"aliases": ["auto"]}', /"aliases" in .*config\.json must be a map from names to model ids/],
  ['{"aliases": "haiku"}', /"aliases" in .*config\.json must be a map/],
  ['{"fallbackModels": ["auto", ""]}', /"fallbackModels" in .*config\.json must be a list of model ids/],
  [Buffer.from('\uFEFF{"maxAgents": 2}', "utf16le"), /config\.json.*saved as UTF-8/],
])("a bad file is refused with its name and the cause (%#)", async (saved, message) => {
  const error = await load(saved);

  expect(error.code).toBe("settings");
  expect(error.describe()).toMatch(message);
});

test.each([
  ['{"token":secret123}', "invalid symbol at line 1, column 10"],
  ['{"token":“secret123”}', "invalid symbol at line 1, column 10"],
  ['{"token" "secret123"}', "colon expected at line 1, column 10"],
  ['{"token":"secret123" "model":"auto"}', "comma expected at line 1, column 22"],
])("the error for %s keeps the token to itself", async (saved, cause) => {
  const error = await load(saved);

  expect(error.message).toContain(cause);
  expect(Bun.inspect(error.toJSON()) + String(error.cause)).not.toContain("secret123");
});

test("an error quotes only the start of a long value", async () => {
  const { message } = await load(JSON.stringify({ model: Array(10_000).fill("auto") }));

  expect(message).toMatch(/must be a model id, not \["auto",.{1,200}$/);
});

test("a bad token is not repeated in its error", async () => {
  expect((await load(undefined, { CURSORX_TOKEN: "my secret" })).describe()).toBe(
    "CURSORX_TOKEN must be ASCII text without spaces.",
  );
});

test.each([
  [{ CURSOR_ACP_TOOL_LOOP_MODE: "opencode" }, "host"],
  [{ CURSOR_ACP_TOOL_LOOP_MODE: "off" }, "cursor"],
  [{ CURSOR_ACP_TOOL_LOOP_MODE: "off", CURSORX_TOOLS: "host" }, "host"],
])("%j has the tools run by %s", async (variables, tools) => {
  expect((await load(undefined, variables)).tools).toBe(tools);
});

test("folders follow XDG, but never a relative value, which would point into the workspace", () => {
  const folders = foldersOf({ HOME: "/home/me", XDG_CONFIG_HOME: ".", XDG_STATE_HOME: "/state" }, "linux");

  expect(folders).toMatchObject({ config: "/home/me/.config/cursorx", state: join("/state", "cursorx") });
});

test("on Windows the folders are under AppData", () => {
  expect(foldersOf({ USERPROFILE: "C:\\Users\\A B", APPDATA: "D:\\Roaming" }, "win32")).toEqual({
    home: "C:\\Users\\A B",
    config: "D:\\Roaming\\cursorx",
    state: "C:\\Users\\A B\\AppData\\Local\\cursorx\\state",
    cache: "C:\\Users\\A B\\AppData\\Local\\cursorx\\cache",
  });
});
