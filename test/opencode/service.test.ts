import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { CursorxError } from "../../src/core/errors.ts";
import { FALLBACK_MODELS } from "../../src/cursor/models/fallback.ts";
import type { ModelList, ModelsOptions } from "../../src/cursor/session.ts";
import { PluginService, sharedService } from "../../src/opencode/service.ts";
import { scriptedProxy, TOKEN } from "../proxy/scripted-proxy.ts";
import { sandbox } from "../support/sandbox.ts";
import { until } from "../support/waiting.ts";

const listOf = (id: string): ModelList => ({ source: "account", models: [{ ...FALLBACK_MODELS[0]!, id }] });
const failing = (error: CursorxError): ModelList => ({ source: "fallback", models: FALLBACK_MODELS, error });

/** A service whose child only announces a proxy that runs in this process, and notes its start and its end. */
function setting(list: (key: string | undefined) => ModelList | Promise<ModelList> = (key) => listOf(`of-${key}`)) {
  const box = sandbox();
  const asked: ModelsOptions[] = [];
  const models = async (options: ModelsOptions = {}) => (asked.push(options), list(options.credentials?.apiKey));
  const proxy = scriptedProxy(undefined, { cursor: { models } });
  const diary = join(box.home, "diary");
  writeFileSync(diary, "");
  const script = `echo start >> "$0"; echo "$1"; read line; echo end 2>/dev/null >> "$0"`;
  const installation = {
    version: "1",
    command: ["/bin/sh", "-c", script, diary, JSON.stringify({ url: proxy.url, token: TOKEN })],
    modelsFile: join(box.home, "models.json"),
    fallbackModels: FALLBACK_MODELS,
  };
  const service = new PluginService(installation);
  const leaves: (() => void)[] = [];
  return {
    installation,
    service,
    proxy,
    asked,
    join: (onModels?: () => void) => leaves[leaves.push(service.join(onModels)) - 1]!,
    ids: () => service.models.map(({ id }) => id),
    diary: () => Bun.file(diary).text(),
    async [Symbol.asyncDispose]() {
      for (const leave of leaves) leave();
      await proxy[Symbol.asyncDispose]();
      box[Symbol.dispose]();
    },
  };
}

test("is one for every copy of the plugin that points at the same cursorx", async () => {
  await using it = setting();
  expect(sharedService(structuredClone(it.installation))).toBe(sharedService(it.installation));
  expect(sharedService({ ...it.installation, version: "2" })).not.toBe(sharedService(it.installation));
});

test("lists the fallback, or the saved models, without starting anything", async () => {
  await using it = setting();
  it.join()();
  expect([it.service.discovered, it.service.models]).toEqual([false, FALLBACK_MODELS]);
  writeFileSync(it.installation.modelsFile, JSON.stringify(listOf("saved")));
  it.join();
  expect([it.service.discovered, it.ids(), await it.diary()]).toEqual([true, ["saved"], ""]);
});

test("keeps the proxy until the last project has left, and does not start it again for a late look-up", async () => {
  await using it = setting();
  const [first, second] = [it.join(), it.join()];
  await it.service.route("ses_1");
  first();
  first();
  await it.service.route("ses_2");
  second();
  await it.service.checkModels(undefined);
  await until(async () => (await it.diary()).includes("end"));
  expect(await it.diary()).toBe("start\nend\n");
});

test("discovers once for a switch that every project reports, and tells them all", async () => {
  await using it = setting();
  let told = 0;
  for (let project = 0; project < 3; project++) it.join(() => told++);
  await Promise.all([1, 2, 3].map(() => it.service.refreshModels("b", "credential-2")));
  await it.service.checkModels("b");
  expect(it.asked).toMatchObject([{ credentials: { apiKey: "b" }, discover: "always" }]);
  expect([it.ids(), told]).toEqual([["of-b"], 3]);
});

test("ends with the newest key's models although an older key's come later", async () => {
  const slow = Promise.withResolvers<ModelList>();
  await using it = setting((key) => (key === "old" ? slow.promise : listOf("new")));
  it.join();
  const old = it.service.refreshModels("old", "1");
  await it.service.refreshModels("new", "2");
  slow.resolve(listOf("old"));
  await old;
  expect(it.ids()).toEqual(["new"]);
});

test("looks again once a user may have signed in, but not at every request after another failure", async () => {
  const lists = [failing(new CursorxError("signed_out", "Out.")), failing(new CursorxError("protocol", "What?"))];
  await using it = setting(() => lists.shift()!);
  writeFileSync(it.installation.modelsFile, JSON.stringify(listOf("saved")));
  it.join();
  for (let request = 0; request < 4; request++) await it.service.checkModels(undefined);
  expect([it.asked.length, it.ids()]).toEqual([2, ["saved"]]);
});

test("releases a session once, and only one that used Cursor", async () => {
  await using it = setting();
  it.join();
  await it.service.route("ours");
  for (const session of ["theirs", "ours", "ours"]) await it.service.release(session);
  expect(it.proxy.abandoned).toEqual(["ours"]);
});
