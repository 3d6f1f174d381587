import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { clearAbandonedProfiles } from "../../src/cursor/abandoned-profiles.ts";
import { profilesFolder } from "../../src/cursor/profile-folders.ts";
import { driven, say } from "../support/driven.ts";
import { fakeTime } from "../support/timers.ts";

const KEY = "key_0123456789abcdef";

test("the next start removes a killed process's profiles, but for one that is needed and holds no key", async () => {
  // A driver also clears up by a timer, which must not run before the kill.
  const time = fakeTime();
  await using run = driven({ env: { CURSOR_API_KEY: KEY } });
  time[Symbol.dispose]();
  const script = `import { createCursor } from ${JSON.stringify(join(import.meta.dir, "../../src/cursor/cursor.ts"))};
    const cursor = createCursor({ env: process.env });
    const refs = await Promise.all([["Needed"], ["Not needed"], ["${KEY}"], ["Needed", "another_key_0123456789"]].map(async ([text, apiKey]) => {
      const session = await cursor.open({ cwd: ".", model: { id: "auto" }, policy: { fenced: [] }, credentials: { apiKey } });
      await Array.fromAsync(session.prompt([{ type: "text", text }]));
      return session.ref;
    }));
    await Bun.write("refs.json", JSON.stringify(refs));
    process.kill(process.pid, "SIGKILL");`;
  await Bun.spawn([process.execPath, "-e", script], { cwd: run.cli.workspace, env: run.options.env }).exited;
  const [needed, , ...withKeys] = await Bun.file(join(run.cli.workspace, "refs.json")).json();
  const profiles = relative(run.cli.root, profilesFolder(run.cli.env));
  for (const ref of [needed, ...withKeys]) run.put(`${profiles}/../sessions/${ref.id}.json`, { cursor: ref });
  const logins = run.put(`${profiles}/${needed.profile}/data/projects/app/mcp-auth.json`, "{}");
  expect(run.profiles()).toHaveLength(4);

  const { ref } = await run.open();

  expect([run.profiles().sort(), existsSync(logins)]).toEqual([[needed.profile, ref.profile].sort(), false]);
  expect((await say(await run.open({ resume: needed }))).text).toContain("Earlier you said: Needed");
});

test("a profile stays if it is open, was closed, or is held from another machine", async () => {
  await using run = driven();
  const [, closed, foreign] = [await run.open(), await run.open(), await run.open()];
  await say(closed);
  await closed.close();
  const holder = join(relative(run.cli.root, profilesFolder(run.cli.env)), foreign.ref.profile, "holder");
  run.put(holder, { pid: 2 ** 30, machine: "elsewhere" });

  await clearAbandonedProfiles(run.cli.env);

  expect(run.profiles()).toHaveLength(3);
});

test("a holder whose id has gone to another process has ended", async () => {
  await using run = driven();
  const profile = join(relative(run.cli.root, profilesFolder(run.cli.env)), "0123456789ab");
  run.put(join(profile, "holder"), { pid: process.ppid, start: "1" });

  await clearAbandonedProfiles(run.cli.env);

  expect(run.profiles()).toEqual([]);
});
