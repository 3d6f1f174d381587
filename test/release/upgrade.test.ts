/** Each released cursorx stores data of every format. This one then takes its place on disk, and opens it all. */
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";
import { binary, execute } from "../support/binary.ts";
import { Chat } from "../support/openai-host.ts";
import { openCode } from "../support/opencode-host.ts";
import { runPi } from "../support/pi-host.ts";
import { fetchHosts } from "../support/pinned-hosts.ts";
import { proxyProcess } from "../support/proxy-process.ts";
import { knowledgeOf } from "../support/rig.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { KEY, Pty } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";
import { treeOf } from "../workspace/project.ts";
import { succeed } from "./checkout.ts";

/** The first release kept no edits, journal, trust or login. */
const RELEASES = [
  { version: "0.1.0", commit: "dd90040", isFirst: true },
  { version: "0.2.0", commit: "382653e", isFirst: false },
];
const BACKENDS = ["acp", "print"];
const PNG = Buffer.from("89504e470d0a1a0a0000000d49484452", "hex");
const CONFIG = '\ufeff{\r\n  // As a user saves it.\r\n  "model": "composer-2.5",\r\n  "maxAgents": 2,\r\n}\r\n';
const WORK = "!say Editing.\n!write notes.txt one\n!edit notes.txt one zwei→2\n!shell rm notes.txt";
const isWritten = (name) => !name.endsWith(".tmp");
const REINSTALL = /cursorx install/;

describe.each(RELEASES)("from $version", (released) => {
  const cli = standIn({ quirks: { loginTeamId: 7 } });
  const installed = join(cli.root, "bin/cursorx");
  const state = join(cli.home, ".local/state/cursorx");
  const place = { env: cli.env, cwd: cli.workspace };
  const cursorx = (...args) => execute([installed, ...args], place);
  const output = (...args) => succeed([installed, ...args], cli.workspace, cli.env);
  const savedTurns = (name) => JSON.parse(readFileSync(join(state, "sessions", `${name}.json`), "utf8")).turns;
  const journal = async () => Bun.JSONL.parse(await output("logs", "-n", "999", "--json"));
  const edited = join(cli.root, "edited");
  const [trusted, untrusted] = [join(cli.root, "trusted"), join(cli.root, "untrusted")];
  const recording = (name) => join(cli.root, `${name}.jsonl`);

  /** What the released version said and kept. */
  const before = { answers: {}, turns: {}, sessions: [], chats: {}, token: "", journal: [], usage: [] };
  /** Where each `Chat` finds the proxy that runs now. */
  const address = { url: "", token: "" };

  async function buildReleased() {
    const source = join(cli.root, "released");
    mkdirSync(source);
    await succeed(["git", "archive", `--output=${source}.tar`, released.commit], ROOT);
    await succeed(["tar", "-xf", `${source}.tar`], source);
    symlinkSync(join(ROOT, "node_modules"), join(source, "node_modules"));
    await succeed([process.execPath, "scripts/build.ts"], source);
    renameSync(join(source, "dist/cursorx"), installed);
  }

  async function withReleasedProxy(flags, work) {
    await using proxy = Bun.spawn([installed, "proxy", "--port", "0", ...flags], { ...place, stderr: "ignore" });
    const { value } = await proxy.stdout.getReader().read();
    address.url = /http:[^\s]+(?=\/v1)/.exec(Buffer.from(value).toString())[0];
    address.token = before.token = readFileSync(join(state, "proxy-token"), "utf8").trim();
    await work();
  }

  /** It is reached with the token that the released version made. */
  async function newProxy(...flags) {
    const proxy = await proxyProcess(cli.env, cli.workspace, flags);
    address.url = new URL(proxy.baseURL).origin;
    return proxy;
  }

  async function storeSessions() {
    await Bun.write(join(cli.root, "dot.png"), PNG);
    for (const backend of BACKENDS) {
      const turn = (...args) => cursorx("repl", "-p", "--backend", backend, "--session", backend, ...args);
      await turn("--image", join(cli.root, "dot.png"), `The word is ${backend}-kiwi`);
      await turn(WORK);
      await turn("!say Half an answer\n!fail Upgrade your plan to continue");
      before.answers[backend] = await output("repl", "-p", "--backend", backend, "--record", recording(backend), WORK);
      before.turns[backend] = savedTurns(backend);
    }
    await using terminal = new Pty([installed, "repl"], place);
    for (const line of ["Typed → at the terminal", "The latest"]) {
      await until(() => /›\s*$|>\s*$/m.test(terminal.screen.text));
      terminal.type(`${line}\r`);
      await terminal.sees(`You said: ${line}`);
    }
    await until(async () => JSON.parse(await output("sessions", "--json"))[0].turns === 2);
    before.sessions = JSON.parse(await output("sessions", "--json"));
  }

  /** The last turn of one session, and the one before the last of another. */
  async function storeEdits() {
    mkdirSync(edited);
    for (const name of ["a", "gone", "b"]) writeFileSync(join(edited, name), "\ufeffold\r\n", { mode: 0o750 });
    symlinkSync("b", join(edited, "link"));
    before.tree = treeOf(edited);
    const turn = (session, prompt) => output("repl", "-p", "--cwd", edited, "--session", session, prompt);
    await turn("last", "!edit a old new\n!delete gone\n!delete link\n!write made/deep/c new");
    for (const prompt of ["!write b new", "Thanks"]) await turn("earlier", prompt);
  }

  async function storeTrust() {
    for (const project of [trusted, untrusted]) await Bun.write(join(project, ".cursor/hooks.json"), "{}");
    await using terminal = new Pty([installed, "repl", "--cwd", trusted], place);
    await terminal.sees("y yes, from now on");
    terminal.type("y\r");
    await until(() => existsSync(join(state, "trusted")) && readdirSync(join(state, "trusted")).some(isWritten));
  }

  async function storeConversations() {
    for (const backend of BACKENDS) {
      await withReleasedProxy(["--backend", backend, "--record", recording(`proxy-${backend}`)], async () => {
        before.answers[`proxy-${backend}`] = (await new Chat(address, { tools: [] }).ask("Recorded")).text;
      });
      await withReleasedProxy(["--backend", backend], async () => {
        const [resting, midCall] = [
          new Chat(address),
          new Chat(address, { headers: { "x-opencode-session-id": backend } }),
        ];
        await resting.work('!mcp read {"path":"a"}', () => `${backend}-plum`);
        const { calls } = await midCall.ask('!mcp read {"path":"b"}');
        before.chats[backend] = { resting, midCall, calls };
      });
    }
  }

  beforeAll(async () => {
    await buildReleased();
    expect(await output("--version")).toBe(`${released.version}\n`);
    await Bun.write(join(cli.home, ".config/cursorx/config.json"), CONFIG);
    await output("install", "pi", "opencode");
    await storeEdits();
    await storeSessions();
    await storeConversations();
    if (!released.isFirst) {
      await storeTrust();
      await output("login");
      [before.journal, before.usage] = [await journal(), JSON.parse(await output("usage", "--json"))];
    }
    copyFileSync(await binary(), `${installed}.new`);
    renameSync(`${installed}.new`, installed);
  });

  afterAll(() => cli[Symbol.asyncDispose]());

  if (released.isFirst) {
    test("undo says that an old turn's edits were not recorded", async () => {
      expect(await cursorx("sessions", "undo", "last")).toMatchObject({
        stdout: expect.stringContaining("not recorded"),
        exitCode: 1,
      });
    });
  } else {
    test("the journal is read as it was, counts against a budget, and is added to", async () => {
      expect(before.journal.length).toBeGreaterThan(15);
      expect(await journal()).toMatchObject(before.journal);
      expect(JSON.parse(await output("usage", "--json"))).toMatchObject(before.usage);
      const env = { ...cli.env, XDG_CONFIG_HOME: join(cli.root, "frugal") };
      await Bun.write(join(env.XDG_CONFIG_HOME, "cursorx/config.json"), '{ "maxPromptsPerHour": 15 }');
      const refused = await execute([installed, "-p", "--no-save", "--json", "One more"], { ...place, env });
      expect(refused.stdout).toContain('"code":"budget"');

      await output("-p", "--no-save", "One more");
      expect(await journal()).toMatchObject([...before.journal, { outcome: "failed" }, { outcome: "completed" }]);
    });

    test("a trusted project still is, and the login's team still pays", async () => {
      expect((await cursorx("-p", "--no-save", "--cwd", untrusted, "Hello")).stderr).toContain("hooks");
      expect(await output("-p", "--no-save", "--cwd", trusted, "Hello")).toBe("You said: Hello\n");
      expect(cli.turns.at(-1).teamId).toBe(7);
    });

    test("the turns that could be undone still can, and can then be redone", async () => {
      const last = treeOf(edited);
      expect(await output("sessions", "diff", "last")).toContain("+++ b/made/deep/c");
      await output("sessions", "undo", "last");
      await output("sessions", "undo", "earlier", "--earlier");
      expect(treeOf(edited)).toEqual(before.tree);
      for (const session of ["last", "earlier"]) await output("sessions", "redo", session);
      expect(treeOf(edited)).toEqual(last);
    });
  }

  test("every saved session is listed as it was, and --continue takes the latest", async () => {
    expect(before.sessions).toHaveLength(7);
    expect(JSON.parse(await output("sessions", "--json"))).toMatchObject(before.sessions);
    expect(await output("repl", "-p", "--continue", "Again")).toContain("Typed → at the terminal | The latest");
  });

  test("the settings hold", async () => {
    await output("repl", "-p", "Which model?");
    expect(cli.turns.at(-1).model.id).toBe("composer-2.5");
  });

  test("the prompt history is there", async () => {
    await using terminal = new Pty([installed, "repl"], place);
    await until(() => /›\s*$|>\s*$/m.test(terminal.screen.text));
    terminal.type(KEY.up + KEY.up);
    await terminal.sees("Typed → at the terminal");
  });

  describe.each(BACKENDS)("on %s", (backend) => {
    test("a saved session goes on, and loses nothing of its old turns", async () => {
      await output("repl", "-p", "--backend", backend, "--session", backend, "Go on");

      for (const known of [`${backend}-kiwi`, "zwei→2", "Half an answer"]) {
        expect(knowledgeOf(cli.turns.at(-1))).toContain(known);
      }
      expect(before.turns[backend].map(({ outcome }) => outcome)).toEqual(["completed", "completed", "failed"]);
      expect(savedTurns(backend).slice(0, -1)).toEqual(before.turns[backend]);
      expect(await output("sessions", "show", backend)).toContain(`${backend}-kiwi`);
    });

    test("recordings of the REPL and the proxy replay, without Cursor", async () => {
      const started = cli.processes.length;
      expect(await output("repl", "-p", "--backend", backend, "--replay", recording(backend), WORK)).toBe(
        before.answers[backend],
      );
      await using _ = await newProxy("--backend", backend, "--replay", recording(`proxy-${backend}`));
      expect((await new Chat(address, { tools: [] }).ask("Recorded")).text).toBe(before.answers[`proxy-${backend}`]);
      expect(cli.processes).toHaveLength(started);
    });

    test("a host's conversation goes on with the old token, also from the middle of a tool call", async () => {
      const { resting, midCall, calls } = before.chats[backend];
      await using proxy = await newProxy("--backend", backend);
      expect(proxy.token).toBe(before.token);

      expect((await resting.ask("!say Still here")).text).toBe("Still here");
      expect(knowledgeOf(cli.turns.at(-1))).toContain(`${backend}-plum`);
      expect((await midCall.report(calls, () => `${backend}-pear`)).text).toContain(`${backend}-pear`);
    });
  });

  describe("a host file of the released version", () => {
    beforeAll(() => fetchHosts(["pi-1.10", "opencode-1", "opencode-2"]));

    test("works in Pi, or says to install it again", async () => {
      const { stdout, stderr, exitCode } = await runPi("pi-1.10", cli, { args: ["-p", "hello"] });
      if (exitCode === 0) expect(stdout).toContain("You said: hello");
      else expect(stdout + stderr).toMatch(REINSTALL);
    });

    test.each([1, 2])("works in OpenCode %d, or says to install it again", async (major) => {
      await using host = await openCode(major, cli, { install: false });
      const { text, errors } = await host.run("hello", { title: "Upgraded" });
      if (errors.length === 0) expect(text).toContain("You said: hello");
      else expect(errors.join()).toMatch(REINSTALL);
    });

    test("is named by the doctor, and replaced by install", async () => {
      const statuses = async () =>
        JSON.parse((await cursorx("doctor", "--json")).stdout).checks.filter(({ id }) =>
          ["pi", "opencode"].includes(id),
        );
      const outdated = { status: "failed", hint: expect.stringMatching(REINSTALL) };
      expect(await statuses()).toMatchObject([outdated, outdated]);

      await output("install", "pi", "opencode");

      expect(await statuses()).toMatchObject([{ status: "passed" }, { status: "passed" }]);
      expect((await runPi("pi-1.10", cli, { args: ["-p", "hello"] })).stdout).toContain("You said: hello");
    });
  });
});
