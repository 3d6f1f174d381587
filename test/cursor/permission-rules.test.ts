import { expect, test } from "bun:test";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { childEnvironment } from "../../src/cursor/cli.ts";
import { spellOut, widenDenials } from "../../src/cursor/permission-rules.ts";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { readDenier } from "../../src/cursor/user-config.ts";
import { driven, say } from "../support/driven.ts";

test.each([
  ["Read(./.env)", ["Read(.env)"]],
  ["Write(tests/)", ["Write(tests/**)"]],
  ["Write(tests)", ["Write(tests)", "Write(tests/**)"]],
  ["Write(src//*/)", ["Write(src/*/**)"]],
  ["Write(.)", ["Write(**)"]],
  ['Read(".env")', ["Read(.env)"]],
  [`Read('a', "./b")`, ["Read(a)", "Read(b)"]],
  ["Read(*.{pem,key}, b)", ["Read(*.{pem,key})", "Read(b)"]],
  ["Read(~/.ssh)", ["Read(/home/ada/.ssh/**)"]],
  ["Read($HOME/.aws/*)", ["Read(/home/ada/.aws/*)"]],
  ["Read(../keys)", ["Read(/srv/keys/**)"]],
  ['Read([".env", "./keys/"])', ["Read(.env)", "Read(keys/**)"]],
  ["WebFetch(domain:example.com)", ["WebFetch(example.com)"]],
  ["WebFetch(https://example.com/)", ["WebFetch(example.com)"]],
  ['Shell("rm")', ["Shell(rm)"]],
  ["Shell(rm, git:push)", ["Shell(rm)", "Shell(git:push)"]],
  ["Shell(git push, rm -rf)", ["Shell(git push)", "Shell(rm -rf)"]],
  ["WebFetch(https://a.org/, https://b.org/)", ["WebFetch(a.org)", "WebFetch(b.org)"]],
  ["Read(.env|keys; {a,b}.pem)", ["Read(.env)", "Read(keys/**)", "Read({a,b}.pem)"]],
  ["Read(/.env)", ["Read(.env)"]],
  ["Write(/tests/**)", ["Write(tests/**)"]],
  ["Read($PWD/.env)", ["Read(.env)"]],
  ["Read(${workspaceFolder}/.env)", ["Read(.env)"]],
  ["Read(${KEYS}/*.pem)", ["Read(/srv/keys/*.pem)"]],
  ["Read(*.pem, **.key)", ["Read(/srv/app/**/*.pem)", "Read(/srv/app/**/*.key)"]],
  ["Write(*)", ["Write(/srv/app/**/*)"]],
  ["Shell(git: push)", ["Shell(git:push)"]],
  ["Mcp(github : *)", ["Mcp(github:*)"]],
  ["Read(“.env”, ‘keys’)", ["Read(.env)", "Read(keys/**)"]],
  [String.raw`Read(.\.env)`, ["Read(.env)"]],
  [String.raw`Write(src\gen\**)`, ["Write(src/gen/**)"]],
  ["Read(%KEYS%)", ["Read(/srv/keys/**)"]],
])("%s is also written as %j", (rule, meant) => {
  const env = { HOME: "/home/ada", KEYS: "/srv/keys" };
  expect(spellOut(rule, { env, cwd: "/srv/app" })).toEqual(expect.arrayContaining(meant));
});

test.each([
  "Write(src/*)",
  "Write(/usr/*)",
  "Read(**/*.{a,b})",
  "Read($SECRET/*)",
  String.raw`Read(app/\[id\]/*)`,
  "Shell(cut:-d, *)",
  "Shell(ls | sh)",
  "WebFetch(https://example.com/docs)",
  "Mcp(a:*)",
])("%s gets no wider", (rule) => {
  expect(spellOut(rule, { env: { SECRET: "key" }, cwd: "/srv/app" })).toEqual([rule]);
});

test("a rule for a kind of file holds in every folder, unless it names one", async () => {
  const results = [];
  await using run = driven({
    async model(turn) {
      results.push(await turn.read("src/a.pem"), await turn.write("a.json", ""), await turn.write("src/a.json", ""));
    },
  });
  run.put("workspace/src/a.pem", "secret");
  await say(await run.open({ policy: { fenced: [], deny: ["Read(*.pem)", "Write(./*.json)"] } }));

  expect(results.map(({ ok }) => ok)).toEqual([false, false, true]);
});

test("a deny rule holds for a folder whose name has brackets", async () => {
  const results = [];
  await using run = driven({
    async model(turn) {
      results.push(await turn.read("app/[id]/a.ts"), await turn.write("app/[id]/b.ts", "x"));
      await turn.say((await turn.grep("#secret")).text || "Nothing");
    },
  });
  run.put("workspace/app/[id]/a.ts", "#secret");
  const turn = await say(await run.open({ policy: { fenced: [], deny: ["Read(app/[id])", "Write(app/[id]/*.ts)"] } }));

  expect([...results.map(({ ok }) => ok), turn.text]).toEqual([false, false, "Nothing"]);
});

test("a rule that names the project through a link holds under its real name", async () => {
  let read;
  await using run = driven({ model: async (turn) => (read = await turn.read("keys/a.pem")) });
  run.put("workspace/keys/a.pem", "secret");
  const link = join(run.cli.root, "shortcut");
  symlinkSync(run.cli.workspace, link);
  await say(await run.open({ cwd: link, policy: { fenced: [], deny: [`Read(${link}/**/*.pem)`] } }));

  expect(read.ok).toBe(false);
});

test.each(["https://example.com/docs/*", "example.com/docs", "http://example.com:8080"])(
  "to deny the page %s denies its site, since Cursor compares only domains",
  (page) => {
    expect(widenDenials([`WebFetch(${page})`])).toContain("WebFetch(example.com)");
  },
);

test.each(["Shell(git push)", "Shell(git push *)", "Shell(git push:*)"])(
  "to deny, %s is also Cursor's form",
  (rule) => {
    expect(widenDenials([rule])).toEqual([rule, "Shell(git:push)", "Shell(git:push *)"]);
  },
);

const DENY = ['Read("./.env")', "Write(tests/, docs)"];

test.each([
  ["acp", "the policy"],
  ["print", "the user's file"],
  ["acp", "the project's file"],
])("on %s, rules in %s deny what they mean, to searches too", async (backend, source) => {
  const seen = [];
  await using run = driven({
    backend,
    async model(turn) {
      seen.push(
        (await turn.read(".env")).ok,
        (await turn.grep("key")).text,
        (await turn.glob("**")).text.includes(".env"),
      );
      for (const path of ["tests/a/b.ts", "docs/a.md", "tests.md"]) seen.push((await turn.write(path, "")).ok);
    },
  });
  run.put("workspace/.env", "key=secret");
  run.put("workspace/notes.md", "key=none");
  const file = {
    "the user's file": "home/.cursor/cli-config.json",
    "the project's file": "workspace/.cursor/cli.json",
  }[source];
  if (file) run.put(file, { permissions: { deny: DENY } });
  const deny = file ? [] : DENY;
  await say(await run.open({ policy: { fenced: [], approve: "all", deny } }));

  expect(seen).toEqual([false, "notes.md:1:key=none", false, false, false, true]);
  expect((await readDenier(run.cli.env, run.cli.workspace, deny))(join(run.cli.workspace, ".env"))).toBe(DENY[0]);
});

test.each([[["read"]], [CAPABILITIES]])("with %j fenced, grep and glob find nothing", async (fenced) => {
  const found = [];
  await using run = driven({
    model: async (turn) => found.push((await turn.grep(".")).text, (await turn.glob("*")).text),
  });
  run.put("workspace/notes.md", "Private");
  await say(await run.open({ policy: { fenced } }));

  expect(found).toEqual(["", ""]);
});

test("nothing that the user has allowed in Cursor reaches a sealed session", async () => {
  await using run = driven({ model: (turn) => turn.fetch("https://example.com/") });
  const allow = ["Shell(*)", "Read(/**)", "Grep(/**)", "WebFetch(*)", "Mcp(*:*)"];
  const allowing = {
    approvalMode: "unrestricted",
    autoAcceptWebSearch: true,
    webFetchDomainAllowlist: ["example.com"],
  };
  run.put("home/.cursor/cli-config.json", { ...allowing, permissions: { allow } });
  const turn = await say(await run.open({ policy: { fenced: CAPABILITIES, allow } }));

  const config = await Bun.file(join(run.cli.processes[0].env.CURSOR_CONFIG_DIR, "cli-config.json")).json();
  expect(config).toMatchObject({ permissions: { allow: [] }, approvalMode: "allowlist", autoAcceptWebSearch: false });
  expect([turn.all("tool").at(-1).call.status, turn.end.type]).toEqual(["rejected", "done"]);
});

test("of Claude Code's settings, only a change of hooks changes what a session starts with", async () => {
  await using run = driven();
  const hooks = (command) => ({ Stop: [{ hooks: [{ type: "command", command }] }] });
  const digests = [];
  for (const settings of [
    undefined,
    { model: "a", hooks: {} },
    { hooks: hooks("x") },
    { model: "b", hooks: hooks("x") },
    { hooks: hooks("y") },
  ]) {
    for (const file of settings ? ["home/.claude/settings.json", "workspace/.claude/settings.local.json"] : [])
      run.put(file, settings);
    digests.push(await run.cursor.rulesDigest({ cwd: run.cli.workspace, policy: { fenced: [] } }));
  }

  expect(digests.map((digest) => digests.indexOf(digest))).toEqual([0, 0, 2, 2, 4]);
});

test("a cursorx that Cursor starts keeps the user's rules and folders after that Cursor's profile has gone", async () => {
  await using run = driven();
  run.put("home/.cursor/cli-config.json", { permissions: { deny: ["Read(.env)"] } });
  await (await run.open({ ephemeral: true })).close();
  const { env } = run.cli.processes[0];

  expect((await readDenier(env, run.cli.workspace))(join(run.cli.workspace, ".env"))).toBe("Read(.env)");
  expect(childEnvironment(env, { variables: {} }, "/").CURSOR_DATA_DIR).toBe(join(run.cli.home, ".cursor"));
});
