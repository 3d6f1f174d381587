import { expect, test } from "bun:test";
import { accountStatus, login, logout } from "../../src/cursor/account.ts";
import { driven, say } from "../support/driven.ts";

test("the team of the latest login pays, be that ours or one in Cursor's own CLI", async () => {
  await using run = driven({ quirks: { loginTeamId: 7 } });
  const saveUsers = (config) => run.put("home/.cursor/cli-config.json", config);
  const team = async () => say(await run.open()).then(() => run.cli.turns.at(-1).teamId);
  saveUsers({ authInfo: { activeTeamId: 1 } });

  await login({ env: run.cli.env, onLink() {} });
  saveUsers({ authInfo: { activeTeamId: 1 }, model: { modelId: "auto" } });
  expect(await team()).toBe(7);

  saveUsers({ authInfo: { activeTeamId: 2 } });
  expect(await team()).toBe(2);

  await logout({ env: run.cli.env });
  run.cli.quirks.signedOut = false;
  expect(await team()).toBeUndefined();
});

test("a short run that prints its result and runs on is used, and ended", async () => {
  await using run = driven({ backend: "print", quirks: { lingers: true }, limits: { stopMs: 100 } });
  const [status, { source }] = await Promise.all([
    accountStatus(run.options),
    run.cursor.models(),
    login({ ...run.options, onLink() {} }),
  ]);
  await logout(run.options);
  expect(status).toMatchObject({ signedIn: true, cli: { version: expect.stringMatching(/^2026/) } });
  expect([source, run.cli.living(), run.profiles()]).toEqual(["account", [], []]);
});

test("what a wrapper prints first is taken for no status, version or link", async () => {
  const preamble = "Now using node v22\nmise - a new version is at https://example.com/releases\n";
  await using run = driven({ quirks: { preamble } });
  const links = [];
  await login({ ...run.options, onLink: (link) => links.push(link) });

  expect(links).toEqual([expect.stringContaining("cursor.com/login")]);
  expect(await accountStatus(run.options)).toMatchObject({
    email: "user@example.com",
    cli: { version: expect.stringMatching(/^2026\S+$/) },
  });
});
