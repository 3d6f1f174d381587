import { expect, test } from "bun:test";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hostObstacles } from "../../src/setup/host-obstacles.ts";
import { cursorx } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";

async function leftoversIn(config: string): Promise<string[]> {
  using box = sandbox();
  writeFileSync(join(box.home, "opencode.json"), config);
  const found = await hostObstacles("opencode", { ...box.env, OPENCODE_CONFIG_DIR: box.home }, box.workspace);
  return found.map((sentence) => sentence.replace(`${box.home}/`, ""));
}

test.each([
  ["plugin", "@rama_nigg/open-cursor@latest", "@rama_nigg/open-cursor@latest"],
  ["plugin", ["cursor-acp", {}], "cursor-acp"],
  ["plugins", { package: "file:///src/open-cursor/dist" }, "file:///src/open-cursor/dist"],
])("finds the %s entry %j", async (key, entry, name) => {
  expect(await leftoversIn(JSON.stringify({ [key]: ["other", entry] }))).toEqual([
    `open-cursor is still loaded: remove "${name}" from "${key}" in opencode.json.`,
  ]);
});

test("finds its provider and a default model, in a file with comments, a BOM and CRLF", async () => {
  const config = '\uFEFF{\r\n// Mine\r\n"provider": { "cursor-acp": {} },\r\n"model": "cursor-acp/auto",\r\n}';
  expect(await leftoversIn(config)).toEqual([
    `open-cursor's models are still listed: remove "cursor-acp" from "provider" in opencode.json.`,
    `"model" in opencode.json still names open-cursor's provider, cursor-acp: use an id from \`opencode models\`.`,
  ]);
});

test.each(['{"plugin":["reopen-cursor-pane",7,null],"provider":{"cursor":{}}}', '{"plugin": [', "null", ""])(
  "finds nothing in %j",
  async (config) => expect(await leftoversIn(config)).toEqual([]),
);

test.each(["opencode.jsonc", ".opencode/opencode.json", ".opencode/plugins/cursor-acp.js"])(
  "finds the project's %s",
  async (name) => {
    using box = sandbox();
    const path = join(box.workspace, name);
    await Bun.write(path, '{"plugin":["cursor-acp"]}');
    expect(await hostObstacles("opencode", box.env, box.workspace)).toEqual([expect.stringContaining(path)]);
  },
);

test.each([
  [{ agent: { plan: { model: "cursor-acp/auto" } } }, '"agent.plan.model" in opencode.json'],
  [{ model: { providerID: "cursor-acp", model: "auto" } }, '"model.providerID" in opencode.json'],
  [{ enabled_providers: ["cursor-acp"] }, 'put "cursor" in its place'],
])("finds the old provider in %j", async (config, words) => {
  expect(await leftoversIn(JSON.stringify(config))).toEqual([expect.stringContaining(words)]);
});

async function obstaclesWith(host, name, content) {
  using box = sandbox();
  await Bun.write(join(box.root, name), typeof content === "string" ? content : JSON.stringify(content));
  return (await hostObstacles(host, box.env, box.workspace)).map((sentence) => sentence.replace(`${box.root}/`, ""));
}

const PI = "home/.pi/agent";

test.each([
  ["opencode", "workspace/.opencode/agents/review.md", "---\r\nmodel: cursor-acp/auto\r\n---", "`opencode models`"],
  ["pi", `${PI}/settings.json`, { packages: ["npm:@ada/pi-cursor-provider@0.1"] }, "`pi remove npm:@ada/pi-cursor-"],
  ["pi", "workspace/.pi/settings.json", { packages: [{ source: "git:host/ada/pi-cursor" }] }, "`pi remove -l git:"],
  ["pi", `${PI}/settings.json`, { extensions: ["../pi-cursor-sdk/index.ts"] }, 'remove it from "extensions"'],
  ["pi", `${PI}/extensions/mine.ts`, "pi.registerProvider('cursor', {})", "move"],
  ["opencode", "opencode.jsonc", { small_model: "cursor-acp/auto" }, '"small_model"'],
  ["pi", `${PI}/settings.json`, '\uFEFF{"packages": ["https://host/ada/pi-cursor-provider.git"]}', "`pi remove https:"],
  ["pi", `${PI}/auth.json`, { cursor: { type: "oauth", access: "secret" } }, 'remove the "cursor" entry'],
])("in %s, names %s with its cure", async (host, name, content, cure) => {
  const found = await obstaclesWith(host, name, content);
  expect(found).toEqual([expect.stringContaining(cure)]);
  expect(found[0]).toContain(name);
  expect(found[0]).not.toContain("secret");
});

test.each([
  [`${PI}/settings.json`, { packages: ["npm:pi-cursor-theme"], extensions: ["-old/pi-cursor-provider"] }],
  [`${PI}/settings.json`, { packages: [{ source: "npm:pi-cursor-provider", extensions: [] }] }],
  [`${PI}/auth.json`, { cursor: { type: "api_key", key: "k" }, other: { type: "oauth" } }],
  [`${PI}/extensions/mine.ts`, "pi.registerProvider('cursory', {})"],
])("in Pi, finds nothing in %s with %j", async (name, content) => {
  expect(await obstaclesWith("pi", name, content)).toEqual([]);
});

test.each([
  [{}, `${PI}/extensions/mine/index.ts`, 'pi.registerProvider("cursor", {})'],
  [{ extensions: ["~/mine.js"] }, "home/mine.js", 'pi.registerProvider("cursor", {})'],
  [{ packages: ["../../mine"] }, "home/mine/package.json", '{"name": "@ada/pi-cursor-provider"}'],
])("in Pi with %j, knows a rival under another name by %s", async (settings, name, content) => {
  using box = sandbox();
  await Bun.write(join(box.root, PI, "settings.json"), JSON.stringify(settings));
  await Bun.write(join(box.root, name), content);
  expect(await hostObstacles("pi", box.env, box.workspace)).toEqual([expect.stringContaining("mine")]);
});

test("install points leftovers out each time, and leaves them", async () => {
  using box = sandbox();
  const env = { ...box.env, OPENCODE_CONFIG_DIR: join(box.home, "elsewhere") };
  const [config, link] = [join(env.OPENCODE_CONFIG_DIR, "opencode.jsonc"), join(env.OPENCODE_CONFIG_DIR, "plugin")];
  const text = '{ /* Mine */ "provider": { "cursor-acp": {} } }';
  mkdirSync(link, { recursive: true });
  symlinkSync("gone", join(link, "cursor-acp.js"));
  writeFileSync(config, text);

  for (const outcome of ["installed", "already current"]) {
    const { exitCode, stdout, stderr } = await cursorx(["install", "opencode"], { env });
    expect(exitCode).toBe(0);
    expect(stderr).toContain(`remove "cursor-acp" from "provider" in ${config}`);
    expect(stderr).toContain(`delete ${join(link, "cursor-acp.js")}`);
    expect(stdout).toContain(outcome);
  }
  expect(readFileSync(config, "utf8")).toBe(text);
});
