import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { call, Channel, controlFolder, listings, requestWithin } from "../../src/control/channel.ts";
import { Link } from "../../src/control/link.ts";
import { offerControl, stopRunning, surveyRunning } from "../../src/control/requests.ts";
import { CursorxError } from "../../src/core/errors.ts";
import { execute } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";
import { until } from "../support/waiting.ts";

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
  const script = `const { Channel } = await import(${JSON.stringify(import.meta.resolve("../../src/control/channel.ts"))});
    await new Channel(process.env, () => ({})).announce();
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

test.each(PLACES)(
  "under %s state path, a deleted state folder is made good by the next announcement",
  async (_, envOf) => {
    using box = sandbox();
    const env = envOf(box);
    using channel = await running(env, "a");
    rmSync(dirname(controlFolder(env)), { recursive: true });

    await Promise.all([channel.announce(), channel.announce()]);
    await channel.announce();
    expect(merged(await surveyRunning(env))).toEqual(["a"]);
  },
);

test("a process of another release is named, with the way to end it", async () => {
  using box = sandbox();
  const folder = controlFolder(box.env);
  mkdirSync(folder, { recursive: true });
  const listing = { pid: process.pid, address: join(folder, "old.sock"), passwords: ["a", "b"] };
  writeFileSync(join(folder, "old.json"), JSON.stringify(listing));
  await using _old = createServer((socket) => socket.resume()).listen(listing.address);

  expect((await surveyRunning(box.env)).faults).toEqual([
    expect.stringMatching(`another release.*kill ${process.pid}`),
  ]);
});

/** A process that answers with `methods`, and a link to it. */
async function linked(methods, misremember = (passwords) => passwords) {
  const stack = new DisposableStack();
  const box = stack.use(sandbox());
  await stack.use(new Channel(box.env, () => methods)).announce();
  const [listing] = await listings(box.env);
  const link = stack.use(await call({ ...listing, passwords: misremember(listing.passwords) }));
  return { link, listing, [Symbol.dispose]: () => stack.dispose() };
}

test.each([
  ["caller", ([, answer]) => ["wrong", answer]],
  ["process", ([greeting]) => [greeting, "wrong"]],
])("a %s without its password gets no link", async (_, misremember) => {
  using ends = await linked({}, misremember);
  expect(ends.link).toBeUndefined();
});

test("a caller that skips the password is answered nothing", async () => {
  using ends = await linked({ secret: () => "heron" });
  using stranger = new Link(connect(ends.listing.address));
  await expect(stranger.request("secret")).rejects.toThrow("does not answer secret");
  expect(await ends.link.request("secret")).toBe("heron");
});

test("a process that stays silent is given up on", async () => {
  using ends = await linked({ wait: () => new Promise(() => {}) });
  await expect(requestWithin(ends.link, 1, "wait", {})).rejects.toThrow("did not answer");
});

test("a follower gets the progress in order, answers questions, and gets the error with its code and hint", async () => {
  using ends = await linked({
    async work(_, call) {
      await call.progress(1);
      await call.progress(await call.ask("May I?"));
      throw new CursorxError("quota", "Spent.", { hint: "Wait." });
    },
  });
  const seen = [];
  const read = async () => {
    for await (const value of ends.link.follow("work", {}, { onQuestion: (text) => `${text} Yes.` })) seen.push(value);
  };
  await expect(read()).rejects.toMatchObject({ code: "quota", hint: "Wait." });
  expect(seen).toEqual([1, "May I? Yes."]);
});

test.each([
  ["stops following", (events) => events.return()],
  ["hangs up", (_, link) => link[Symbol.dispose]()],
])("a follower that lags holds the work back, and cancels it when it %s", async (_, leave) => {
  let [sent, ended] = [0, false];
  using ends = await linked({
    async flood(_, call) {
      for (; !call.signal.aborted && sent < 1000; sent++) await call.progress("x".repeat(65_536));
      ended = true;
    },
  });
  const events = ends.link.follow("flood", {});
  await events.next();
  // Each round trip on a second link gives the flood a chance to go on.
  using second = await call(ends.listing);
  for (let trips = 0; trips < 300; trips++) await second.request("nothing").catch(() => {});
  expect(sent).toBeLessThan(100);

  await leave(events, ends.link);
  await until(() => ended);
  expect(sent).toBeLessThan(1000);
});
