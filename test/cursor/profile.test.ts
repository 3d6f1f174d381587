import { expect, spyOn, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { createCursor } from "../../src/cursor/cursor.ts";
import { profilesFolder, pruneProfiles } from "../../src/cursor/profile-folders.ts";
import { Profile } from "../../src/cursor/profile.ts";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { driven, say } from "../support/driven.ts";

function age(folder, days) {
  const then = new Date(Date.now() - days * 86_400_000);
  utimesSync(folder, then, then);
}

test("the profile is private and seeded from the user's, whose configuration and workspace stay as they were", async () => {
  await using run = driven();
  const original = '{ "version": 1, "network": { "useHttp1ForAgent": true } }';
  const file = run.put("home/.cursor/cli-config.json", original);
  const session = await run.open({ model: { id: "gpt-5.5-high" }, policy: { fenced: CAPABILITIES } });
  await Promise.all([say(session), run.cursor.models()]);

  const profile = run.cli.processes[0].env.CURSOR_CONFIG_DIR;
  expect(statSync(profile).mode & 0o777).toBe(0o700);
  expect(await Bun.file(join(profile, "cli-config.json")).json()).toMatchObject(JSON.parse(original));
  expect([readFileSync(file, "utf8"), readdirSync(run.cli.workspace)]).toEqual([original, []]);
});

test.each([
  [{}, {}, [undefined, undefined, undefined]],
  [{ CURSOR_API_KEY: "" }, {}, [undefined, undefined, undefined]],
  [{ CURSOR_API_KEY: "env-key\n", CURSOR_AUTH_TOKEN: "env-token" }, {}, ["env-key", undefined, "memory"]],
  [{ CURSOR_API_KEY: "env-key" }, { authToken: "token" }, [undefined, "token", "memory"]],
])("with %j and %j the CLI gets %j", async (env, credentials, expected) => {
  await using run = driven({ env: { ...env, CURSORX_TOKEN: "proxy-token" } });
  await run.open({ credentials });
  const seen = run.cli.processes[0].env;
  expect([seen.CURSOR_API_KEY, seen.CURSOR_AUTH_TOKEN, seen.AGENT_CLI_CREDENTIAL_STORE]).toEqual(expected);
  expect(seen.CURSORX_TOKEN).toBeUndefined();
});

test.each([
  [{}, "127.0.0.1"],
  [{ no_proxy: "corp.example" }, "corp.example,127.0.0.1"],
  [{ NO_PROXY: "*" }, "*"],
])("with %j the CLI reaches loopback without a proxy", async (env, list) => {
  await using run = driven({ env });
  await run.open();
  expect(run.cli.processes[0].env).toMatchObject({ NO_PROXY: list, no_proxy: list });
});

test("a profile stays only for a session that can be resumed, until that is forgotten", async () => {
  await using run = driven();
  const [used, unused] = await Promise.all([run.open(), run.open()]);
  await say(used);
  await Promise.all([used.close(), unused.close()]);
  expect(run.profiles()).toEqual([used.ref.profile]);
  await run.cursor.forget(used.ref);
  expect(run.profiles()).toEqual([]);
});

test("a resumed session runs under its new policy", async () => {
  await using run = driven({ model: async (turn) => turn.say(String((await turn.write("a", "x")).ok)) });
  const first = await run.open();
  expect((await say(first)).text).toBe("true");
  await first.close();
  expect((await say(await run.open({ resume: first.ref, policy: { fenced: ["write"] } }))).text).toBe("false");
});

test.each(["", "..", "../profiles"])("the damaged reference %j deletes nothing", async (profile) => {
  await using run = driven();
  const { ref } = await run.open();
  await expect(run.cursor.forget({ ...ref, profile })).rejects.toMatchObject({ code: "session_lost" });
  expect(run.profiles()).toHaveLength(1);
});

test("only our own profiles are pruned, once they are old and nobody has them open", async () => {
  await using run = driven();
  const [open, closed] = await Promise.all([run.open(), run.open()]);
  await say(closed);
  await closed.close();
  const folder = profilesFolder(run.cli.env);
  const uuid = () => crypto.randomUUID();
  const [recent, busy, stranger] = [uuid(), `scratch-${uuid()}`, uuid()];
  const ages = { [uuid()]: 31, [`scratch-${uuid()}`]: 2, [recent]: 29, [busy]: 0, "cursor-backup": 99 };
  for (const name of Object.keys(ages)) await Bun.write(join(folder, name, "cli-config.json"), "{}");
  for (const name of [`${stranger}/photo.jpg`, "notes.txt"]) await Bun.write(join(folder, name), "mine");
  for (const name of run.profiles()) age(join(folder, name), ages[name] ?? 31);

  await pruneProfiles(run.cli.env);
  await run.cursor.forget({ ...open.ref, profile: "cursor-backup" });

  const kept = [open.ref.profile, recent, busy, stranger, "cursor-backup", "notes.txt"];
  expect(run.profiles().sort()).toEqual(kept.sort());
});

test("a state folder that cannot be written fails no turn, and is named only if the temp folder fails too", async () => {
  await using run = driven();
  const blocked = run.put("blocked", "");
  const wanted = { cwd: run.cli.workspace, model: { id: "auto" }, policy: { fenced: CAPABILITIES } };
  const cursor = createCursor({ env: { ...run.cli.env, XDG_STATE_HOME: blocked } });
  const session = await cursor.open(wanted);
  expect((await say(session)).end.type).toBe("done");
  await session.close();
  await (await cursor.open({ ...wanted, resume: session.ref })).close();
  await cursor.forget(session.ref);
  expect(readdirSync(run.cli.env.TMPDIR)).toEqual([]);

  const hopeless = createCursor({ env: { ...run.cli.env, XDG_STATE_HOME: blocked, TMPDIR: blocked } });
  const error = await hopeless.open(wanted).catch((thrown) => thrown);
  expect(error.code).toBe("settings");
  expect(error.describe()).toMatch(/Cannot write .*blocked.*ENOTDIR.*XDG_STATE_HOME/);
});

test.each(["acp", "print"])("a profile that cannot be removed fails no work on %s", async (backend) => {
  await using run = driven({ backend });
  using remove = spyOn(Profile.prototype, "remove").mockImplementation(() => Promise.reject(new Error("EBUSY")));

  await (await run.open()).close();

  expect(await run.cursor.models()).toMatchObject({ source: "account" });
  expect(remove.mock.calls.length).toBeGreaterThan(1);
});

test("the user's Max Mode is inherited only on request, and a permissions.json in the profile never", async () => {
  const model = async (turn) => turn.say(`${turn.maxMode} ${(await turn.shell("pwd")).ok}`);
  await using run = driven({ model });
  run.put("home/.cursor/cli-config.json", { maxMode: true });
  const policy = { fenced: [], approve: "none" };
  const first = await run.open({ policy });
  expect((await say(first)).text).toBe("false false");
  await first.close();

  await Bun.write(join(profilesFolder(run.cli.env), first.ref.profile, "permissions.json"), '{"allow":["Shell(*)"]}');
  const cursor = createCursor({ env: run.cli.env, maxMode: true });
  const second = await cursor.open({ cwd: run.cli.workspace, model: { id: "auto" }, policy, resume: first.ref });
  expect(existsSync(join(profilesFolder(run.cli.env), first.ref.profile, "permissions.json"))).toBe(false);
  expect((await say(second).finally(() => second.close())).text).toBe("true false");
});

test("Cursor fetches its start-up cache once, and a resting profile does not keep it", async () => {
  await using run = driven();
  for (const _ of [1, 2]) {
    const session = await run.open();
    await say(session);
    await session.close();
    expect(readdirSync(join(profilesFolder(run.cli.env), session.ref.profile))).not.toContain("statsig-cache.json");
  }
  expect(run.cli.chores.filter(({ chore }) => chore === "start-up cache")).toHaveLength(1);
});

test("an HTTP proxy in a credential's environment is used in full", async () => {
  await using run = driven({ quirks: { needsProxy: true } });
  const session = await run.open({ credentials: { env: { HTTPS_PROXY: "http://127.0.0.1:1" } } });
  expect((await say(session)).end.type).toBe("done");
});

test("a stored session is not resumed by one that must leave nothing", async () => {
  await using run = driven();
  const stored = await run.open();
  await say(stored);
  await stored.close();
  await expect(run.open({ resume: stored.ref, ephemeral: true })).rejects.toMatchObject({ code: "session_lost" });
  expect(run.profiles()).toEqual([stored.ref.profile]);
});

test("closing leaves a profile alone that another process has taken over", async () => {
  await using run = driven();
  const session = await run.open();
  await say(session);
  const holder = Bun.file(join(profilesFolder(run.cli.env), session.ref.profile, "holder"));
  await holder.write(String(process.ppid));
  await session.close();
  expect(await holder.text()).toBe(String(process.ppid));
});

test.each(["acp", "print"])("on %s a profile in which Cursor has stored the key is not kept", async (backend) => {
  await using run = driven({ backend });
  const credentials = { apiKey: "key_0123456789" };
  const [clean, soiled] = await Promise.all([run.open({ credentials }), run.open({ credentials })]);
  run.put("workspace/.env", `KEY=${credentials.apiKey}`);
  await Promise.all([say(clean, "!shell pwd"), say(soiled, "!read .env")]);
  await Promise.all([clean.close(), soiled.close()]);
  expect(run.profiles()).toEqual([clean.ref.profile]);
});

test("a shell that evaluates Cursor's restore hook has no key", async () => {
  await using run = driven();
  const session = await run.open({ credentials: { apiKey: "key_0123456789" } });
  const { text } = await say(session, '!shell eval "$__CURSOR_SANDBOX_ENV_RESTORE"; echo "<$CURSOR_API_KEY>"');
  expect(text).toContain("<>");
});
