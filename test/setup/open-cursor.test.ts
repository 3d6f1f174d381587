import { expect, test } from "bun:test";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openCursorLeftovers } from "../../src/setup/open-cursor.ts";
import { cursorx } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";

async function leftoversIn(config: string): Promise<string[]> {
  using box = sandbox();
  writeFileSync(join(box.home, "opencode.json"), config);
  const found = await openCursorLeftovers({ ...box.env, OPENCODE_CONFIG_DIR: box.home }, box.workspace);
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
    `"model" in opencode.json still names open-cursor's provider: use an id from \`opencode models\`.`,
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
    expect(await openCursorLeftovers(box.env, box.workspace)).toEqual([expect.stringContaining(path)]);
  },
);

test("install and uninstall point leftovers out each time, and touch only our file", async () => {
  using box = sandbox();
  const env = { ...box.env, OPENCODE_CONFIG_DIR: join(box.home, "elsewhere") };
  const [config, link] = [join(env.OPENCODE_CONFIG_DIR, "opencode.jsonc"), join(env.OPENCODE_CONFIG_DIR, "plugin")];
  const text = '{ /* Mine */ "provider": { "cursor-acp": {} } }';
  mkdirSync(link, { recursive: true });
  symlinkSync("gone", join(link, "cursor-acp.js"));
  writeFileSync(config, text);

  for (const command of ["install", "install", "uninstall", "uninstall"]) {
    const { exitCode, stderr } = await cursorx([command, "opencode"], { env });
    expect(exitCode).toBe(0);
    expect(stderr).toContain(`remove "cursor-acp" from "provider" in ${config}`);
    expect(stderr).toContain(`delete ${join(link, "cursor-acp.js")}`);
    expect(await Bun.file(join(env.OPENCODE_CONFIG_DIR, "plugins/cursorx.js")).exists()).toBe(command === "install");
  }
  expect(readFileSync(config, "utf8")).toBe(text);
});
