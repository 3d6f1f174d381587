import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ManagedProxy } from "../../src/opencode/managed-proxy.ts";
import { binary } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";
import { until } from "../support/waiting.ts";

const shell = (script: string) => new ManagedProxy(["/bin/sh", "-c", script]);

test("starts one proxy for callers that come together, and another once it has died", async () => {
  const proxy = shell(`echo "{\\"url\\":\\"u\\",\\"token\\":\\"$$\\"}"; read line`);
  expect(proxy.running).toBe(false);
  const [first, second] = await Promise.all([proxy.address(), proxy.address()]);
  expect(second).toEqual(first);

  process.kill(Number(first.token), "SIGKILL");
  await until(() => !proxy.running);
  expect((await proxy.address()).token).not.toBe(first.token);
  proxy.stop();
});

test("stops the real proxy", async () => {
  using box = sandbox();
  const proxy = new ManagedProxy(["/usr/bin/env", "-i", `HOME=${box.home}`, await binary()]);
  const { url } = await proxy.address();
  const answers = () => fetch(`${url}/health`).then(Boolean, () => false);
  expect(await answers()).toBe(true);
  proxy.stop();
  await until(async () => !(await answers()));
});

test("starts nothing when it is stopped at once", async () => {
  const proxy = shell("read line");
  const address = proxy.address();
  proxy.stop();
  await expect(address).rejects.toThrow("closing");
});

test("says how to install again when the binary has moved, or is something else", async () => {
  await expect(new ManagedProxy(["/no/such/cursorx"]).address()).rejects.toThrow(
    "Cannot start /no/such/cursorx, which may have moved. Run `cursorx install opencode` again.",
  );
  await expect(shell("echo Usage; read line").address()).rejects.toThrow("cursorx install opencode");
});

test("passes on why the proxy would not start, and tries again", async () => {
  using box = sandbox();
  const config = join(box.home, "cursorx/config.json");
  await Bun.write(config, '{ "modle": "auto" }');
  const env = [`HOME=${box.home}`, `XDG_CONFIG_HOME=${box.home}`];
  const proxy = new ManagedProxy(["/usr/bin/env", "-i", ...env, await binary()]);
  await expect(proxy.address()).rejects.toThrow("Did you mean model?");
  writeFileSync(config, "{}");
  expect((await proxy.address()).url).toStartWith("http://127.0.0.1:");
  proxy.stop();
});
