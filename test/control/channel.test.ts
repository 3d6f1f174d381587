import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { call, controlFolder, listings, openChannel } from "../../src/control/channel.ts";
import { offerControl, stopRunning, surveyRunning } from "../../src/control/requests.ts";
import { execute } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";

/** A process with these conversations. */
function running(env, ...ids) {
  const target = {
    running: () => ids.map((id) => ({ id })),
    stop: async (id) => ids.filter((own) => id === undefined || own === id),
  };
  return offerControl(target, env);
}

const merged = ({ answers }) => answers.flatMap(({ answer }) => answer.map((item) => item.id ?? item)).sort();
const deep = (box) => ({ ...box.env, XDG_STATE_HOME: join(box.root, "é".repeat(100), "d".repeat(200)) });
const PLACES = [
  ["a short", (box) => box.env],
  ["a long", deep],
];

test.each(PLACES)("under %s state path, every process answers, and leaves nothing behind", async (_, envOf) => {
  using box = sandbox();
  const env = envOf(box);
  const channels = [await running(env, "a", "b"), await running(env, "c")];
  expect(merged(await surveyRunning(env))).toEqual(["a", "b", "c"]);
  expect(merged(await stopRunning(env, "b"))).toEqual(["b"]);
  expect(merged(await stopRunning(env))).toEqual(["a", "b", "c"]);

  const [{ file, address }] = await listings(env);
  const modes = [file, address, dirname(file), dirname(address)].map((path) => statSync(path).mode & 0o777);
  expect(modes).toEqual([0o600, 0o600, 0o700, 0o700]);

  for (const channel of channels) channel[Symbol.dispose]();
  expect(readdirSync(controlFolder(env))).toEqual([]);
  expect(existsSync(dirname(address))).toBe(dirname(address) === controlFolder(env));
});

test.each(PLACES)("under %s state path, what a killed process left is cleared by the next", async (_, envOf) => {
  using box = sandbox();
  const env = envOf(box);
  const script = `const { openChannel } = await import(${JSON.stringify(import.meta.resolve("../../src/control/channel.ts"))});
    await openChannel(process.env, async () => {});
    process.kill(process.pid, "SIGKILL");`;
  await execute([process.execPath, "-e", script], { env });
  const [{ file, address }] = await listings(env);

  using _next = await running(env, "a");
  expect([existsSync(file), existsSync(address)]).toEqual([false, false]);
});

test("a process whose id is another's by now is neither shown nor signalled", async () => {
  using box = sandbox();
  await using bystander = Bun.spawn(["sleep", "60"]);
  const folder = controlFolder(box.env);
  mkdirSync(folder, { recursive: true });
  const listing = { pid: bystander.pid, address: join(folder, "old.sock"), passwords: ["a", "b"] };
  writeFileSync(join(folder, "old.json"), JSON.stringify(listing));
  writeFileSync(join(folder, "damaged.json"), "{");

  expect(await stopRunning(box.env)).toEqual({ answers: [], faults: [] });
  expect([bystander.killed, readdirSync(folder)]).toEqual([false, ["damaged.json"]]);
});

test.each([
  ["caller", ([, answer]) => ["wrong", answer]],
  ["process", ([greeting]) => [greeting, "wrong"]],
])("a %s without its password is told nothing", async (_, misremember) => {
  using box = sandbox();
  const heard = [];
  using _channel = await openChannel(box.env, async (caller) => void heard.push(await caller.receive()));
  const [listing] = await listings(box.env);

  expect(await call({ ...listing, passwords: misremember(listing.passwords) })).toBeUndefined();
  expect(heard.filter(Boolean)).toEqual([]);
});

test("a peer that stays silent is given up on", async () => {
  using box = sandbox();
  using _channel = await openChannel(box.env, (caller) => caller.receive());
  using peer = await call((await listings(box.env))[0]);
  await expect(peer.receive(1)).rejects.toThrow("did not answer");
});
