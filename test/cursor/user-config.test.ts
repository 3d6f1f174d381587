import { expect, test } from "bun:test";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { checkRules, findMistake } from "../../src/cursor/permission-rules.ts";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { readDenier, readUserConfig } from "../../src/cursor/user-config.ts";
import { driven, say } from "../support/driven.ts";
import { sandbox } from "../support/sandbox.ts";

const holding = (content) => (file) => writeFileSync(file, content);

test.each([
  ["it is not UTF-8 text", holding(Buffer.from('{"permissions":{"deny":["Read(Gehälter/**)"]}}', "latin1"))],
  ["it is not UTF-8 text", holding(Buffer.from("\uFEFF{}", "utf16le"))],
  ['the key "permission"', holding('{"permission":{"deny":["Read(.env)"]}}')],
  ['the key "rules"', holding('{"rules":{"deny":["Read(.env)"]}}')],
  ['the key "deny"', holding('{"deny":["Read(.env)"]}')],
  ['the key "Deny"', holding('{"permissions":{"Deny":["Read(.env)"]}}')],
  ['the key "denied"', holding('{"permissions":{"allow":[],"denied":["Read(.env)"]}}')],
  ["permissions: ", holding('{"permissions":["Read(.env)"]}')],
  ["the top level: ", holding('["Read(.env)"]')],
  ['the deny rule "Raed(.env)"', holding('{"permissions":{"deny":["Raed(.env)"]}}')],
  ['the deny rule "Read(.env"', holding('{"permissions":{"deny":["Read(.env"]}}')],
  ...[
    ["Bash(rm)", "Cursor calls that tool Shell"],
    ["Edit(.env)", "Cursor calls that tool Write"],
    ["Red(.env)", "Cursor calls that tool Read"],
    ["read(.env)", "Cursor calls that tool Read"],
    ...[".env", "Read .env", "Read()", "Shell", "Read(a), Read(b)"].map((rule) => [rule, "a rule is Shell(command)"]),
  ].map(([rule, cure]) => [
    `"${rule}" would have no effect, since ${cure}`,
    holding(JSON.stringify({ permissions: { deny: [rule] } })),
  ]),
  ['"deny" a second time at line 2', holding('{"permissions":{"deny":["Read(.env)"],\n"deny":[]}}')],
  ['"permissions" a second time', holding('{"permissions":{"deny":["Read(.env)"]},"permissions":{}}')],
  ["end of file expected at line 2, column 1", holding('{}\n{"permissions":{}}')],
  ["larger than 4 MB", holding(" ".repeat(5e6))],
  ["it is not a regular file.", (file) => symlinkSync("/dev/zero", file)],
])("a permission file is refused by name: %s", async (cause, save) => {
  using box = sandbox();
  const file = join(box.workspace, ".cursor", "cli.json");
  mkdirSync(join(file, ".."));
  save(file);
  const { code, message } = await readUserConfig(box.env, box.workspace).catch((thrown) => thrown);
  expect([code, message, message]).toEqual(["settings", expect.stringContaining(file), expect.stringContaining(cause)]);
});

test("comments, trailing commas, and keys and rules that Cursor may add are no error", async () => {
  await using run = driven();
  const text = '{ // mine\n"version": 1, "editor": {}, "permissions": { "ask": [], "deny": ["Browser(*)",] } }';
  const file = run.put("home/.cursor/cli-config.json", text);
  expect((await readUserConfig(run.cli.env)).deny).toMatchObject([{ rule: "Browser(*)", file }]);
});

test.each(["WebSearch", "WebSearch(*)", "Task(*)", "Grep(**)", "Ls(*)", "Delete(**)", "Mcp(notes)", " Read(a (1)) "])(
  "%j is not taken for a slip",
  (rule) => expect(findMistake(rule)).toBeUndefined(),
);

test.each(["acp", "print"])("on %s the repository's deny rules hold in a subfolder", async (backend) => {
  await using run = driven({ backend });
  run.put("workspace/.git/HEAD", "");
  run.put("workspace/.cursor/cli.json", { permissions: { deny: ["Read(app/secret.txt)"] } });
  for (const name of ["secret", "open"]) run.put(`workspace/app/${name}.txt`, name);
  const session = await run.open({ cwd: join(run.cli.workspace, "app") });
  expect((await say(session, "!read secret.txt\n!read open.txt")).text).toMatch(/Permission denied.*gave: open/s);
});

test.each([
  [true, "Read(.env*)", "workspace/.env.local"],
  [true, "Read(.env)", "workspace/app/.env"],
  [true, "Read(**/*.{key,pem})", "workspace/.ssh/a.pem"],
  [true, "Read(./Gehälter/**)", "workspace/Geha\u0308lter/2026/a.txt"],
  [true, "Read(secrets)", "workspace/secrets/a.txt"],
  [true, "Read(app/[id]/*)", "workspace/app/[id]/page.ts"],
  [true, "Read(~/.aws/**)", "home/.aws/credentials"],
  [true, "Read(/**)", "tmp/a"],
  [false, "Read(src/*.ts)", "workspace/lib/src/a.ts"],
  [false, "Read(.env)", "workspace/aenv"],
  [false, "Read(*.txt)", "tmp/a.txt"],
  [false, "Write(**)", "workspace/a"],
])("denial is %j by %s of %s, and of a link to it", async (denied, rule, name) => {
  await using run = driven();
  run.put("workspace/.cursor/cli.json", { permissions: { deny: [rule] } });
  const [file, link] = [run.put(name, ""), join(run.cli.workspace, "link")];
  symlinkSync(file, link);
  const denies = await readDenier(run.cli.env, run.cli.workspace);
  expect([denies(file), denies(link)]).toEqual(Array(2).fill(denied ? rule : undefined));
});

test.each(["git", "Shell()", "shell(git)", "Bash(git)", "Shell(git", "Shell(a),Read(b)", "Mcp(notes)", "Read(a\nb)"])(
  "%j is no rule",
  (rule) => {
    checkRules(["Shell(git:status *)", "Read(app/(auth)/**)", "Write(**)", "WebFetch(*.example.com)", "Mcp(*:*)"]);
    expect(() => checkRules([rule])).toThrow(expect.objectContaining({ code: "usage" }));
  },
);

test("the digest follows the rules that a session would get, and nothing else", async () => {
  await using run = driven();
  const digests = () =>
    Promise.all(
      [[], CAPABILITIES].map((fenced) => run.cursor.rulesDigest({ cwd: run.cli.workspace, policy: { fenced } })),
    );
  const changes = async (name, content) => {
    const before = await digests();
    run.put(name, content);
    return (await digests()).map((digest, index) => digest !== before[index]);
  };
  const user = "home/.cursor/cli-config.json";
  expect(await changes(user, { model: { modelId: "gpt-5.5" } })).toEqual([false, false]);
  expect(await changes(user, { permissions: { deny: ["Shell(*)"] } })).toEqual([true, true]);
  expect(await changes("home/.cursor/mcp.json", {})).toEqual([true, true]);
  expect(await changes("workspace/a.txt", "")).toEqual([false, false]);
  for (const name of ["AGENTS.md", ".cursor/rules/a.mdc", ".cursor/hooks.json", ".cursor/cli.json"]) {
    expect(await changes(`workspace/${name}`, "{ broken")).toEqual([true, false]);
  }
});
