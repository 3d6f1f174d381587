/** Every front end, with a Cursor that blurts out each secret it knows as it fails. */
import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { foldersOf } from "../../src/core/folders.ts";
import { cursorx } from "../support/binary.ts";
import { Chat } from "../support/openai-host.ts";
import { piTool, ShimClient, ShimSession } from "../support/pi-shim-client.ts";
import { commandLineOf, HAS_PROCESS_TABLE, workingIn } from "../support/process-table.ts";
import { proxyProcess } from "../support/proxy-process.ts";
import { standIn } from "../support/stand-in/stand-in.ts";

const GIVEN = {
  "the key": "key_from_the_environment",
  "the token": "token-from-the-environment",
  "a host's key": "key_from_a_host",
  "a refused key": "key_that_is_refused",
};
const PROMPTS = ["Use a tool", "Fail in words", "Crash"];

/** Gathers all that cursorx lets out, under the place where it was seen. */
class Watch {
  secrets = new Map(Object.entries(GIVEN));
  seen = [];
  /** The permissions of each file and folder, in octal. */
  modes = new Set();

  constructor(cli) {
    this.cli = cli;
    this.recordings = ["proxy", "shim", "repl"].map((name) => join(cli.root, `${name}.jsonl`));
    cli.model = (turn) => this.model(turn);
  }

  async model(turn) {
    const { env, argv } = this.cli.processes.find(({ pid }) => pid === turn.pid);
    const plugin = argv.includes("--plugin-dir") && join(argv[argv.indexOf("--plugin-dir") + 1], "mcp.json");
    const told = plugin
      ? readFileSync(plugin, "utf8")
      : JSON.stringify(this.cli.received.filter((it) => it.pid === turn.pid));
    const mcpSecret = /Bearer (\w+)/.exec(told)?.[1];
    if (mcpSecret) this.secrets.set(`MCP secret ${this.secrets.size}`, mcpSecret);
    this.look();
    this.note("a prompt", turn.prompt);

    const blurted = [env.CURSOR_API_KEY, env.CURSOR_AUTH_TOKEN, env.CURSORX_TOKEN, mcpSecret].join(" ");
    await turn.raw(`debug: ${blurted}\n`);
    const asked = PROMPTS.findLast((prompt) => turn.prompt.includes(prompt));
    if (asked === "Crash") return turn.crash(1, `Fatal, with ${blurted}`);
    if (asked === "Fail in words") return turn.fail(`Error: NonRetriableError: refused ${blurted}`);
    if (turn.tools.length > 0) await turn.mcp(turn.tools[0].name, {});
    await turn.say("Done.");
  }

  note(place, output) {
    this.seen.push({ place, text: typeof output === "string" ? output : JSON.stringify(output) });
  }

  /** At the command lines and the files, as they are at this moment. */
  look() {
    const { root, env } = this.cli;
    for (const pid of workingIn(root)) this.note("argv", commandLineOf(pid));
    for (const { argv } of this.cli.processes) this.note("argv", argv);
    const { state, cache } = foldersOf(env);
    for (const path of [state, cache, ...this.recordings].flatMap(treeOf)) {
      const stats = statSync(path, { throwIfNoEntry: false });
      if (stats) this.modes.add(`${(stats.mode & 0o777).toString(8)} ${nameOf(relative(root, path))}`);
    }
    for (const path of treeOf(root)) {
      try {
        this.note(nameOf(relative(root, path)), readFileSync(path, "utf8"));
      } catch {
        // It is no file, or has just been removed.
      }
    }
  }

  /** Each secret, with each place that held it. */
  sightings() {
    const found = [...this.secrets].flatMap(([name, secret]) =>
      this.seen
        .filter(({ text }) => text.includes(secret))
        .map(({ place }) => `${name.replace(/ \d+$/, "")} in ${place}`),
    );
    return [...new Set(found)].sort();
  }
}

const nameOf = (path) => path.replace("home/.local/state/cursorx", "STATE").replace(/profiles\/[\w-]+/, "PROFILE");

function treeOf(path) {
  try {
    return [path, ...readdirSync(path).flatMap((name) => treeOf(join(path, name)))];
  } catch {
    return existsSync(path) ? [path] : [];
  }
}

async function useProxy(watch, env) {
  const proxy = await proxyProcess(env, watch.cli.workspace, ["--record", watch.recordings[0]]);
  const url = new URL(proxy.baseURL).origin;
  watch.secrets.set("the proxy's token", proxy.token);
  try {
    const headers = { "x-cursorx-token": proxy.token };
    const chats = [
      new Chat({ url, token: proxy.token }),
      new Chat({ url, token: GIVEN["a host's key"] }, { headers }),
      new Chat({ url, token: GIVEN["a refused key"] }, { headers }),
      // The key, where the proxy's token belongs.
      new Chat({ url, token: GIVEN["the key"] }),
    ];
    for (const chat of chats) {
      for (const prompt of PROMPTS) watch.note("a reply", await chat.work(prompt, () => "ran").catch(String));
    }
  } finally {
    await proxy[Symbol.asyncDispose]();
  }
  watch.note("the proxy's log", proxy.output());
}

async function useShim(watch, env) {
  await using shim = await ShimClient.start({ ...watch.cli, env }, ["--record", watch.recordings[1]]);
  const session = new ShimSession(shim);
  session.tools = [...session.tools, piTool("probe")];
  session.request = { apiKey: GIVEN["a host's key"] };
  for (const prompt of PROMPTS) watch.note("a reply to Pi", await session.prompt(prompt));
  watch.note("a reply to Pi", await shim.request({ type: "status" }));
  await shim.child.close();
  watch.note("the shim's log", await shim.child.stderr);
}

async function useCommands(watch, env) {
  const commands = [
    ["repl", "-p", "--session", "kept", "Use a tool"],
    ["repl", "--json", "--session", "kept", "Fail in words"],
    ["repl", "-p", "--record", watch.recordings[2], "Crash"],
    ["models", "--refresh", "--json"],
    ["status", "--json"],
    ["sessions", "--json"],
    ["doctor", "--json"],
  ];
  for (const args of commands)
    watch.note(`the output of ${args[0]}`, await cursorx(args, { env, cwd: watch.cli.workspace }));
}

describe.if(HAS_PROCESS_TABLE)("no secret gets anywhere but its own file, and the state is private", () => {
  test.each([
    ["acp", "CURSOR_API_KEY", "the key", []],
    ["print", "CURSOR_AUTH_TOKEN", "the token", ["MCP secret in STATE/PROFILE/cursorx/mcp.json"]],
  ])(
    "under %s, with %s",
    async (backend, variable, credential, ownFiles) => {
      await using cli = standIn({ quirks: { invalidKeys: [GIVEN["a refused key"]] } });
      const watch = new Watch(cli);
      const env = { ...cli.env, CURSORX_BACKEND: backend, [variable]: GIVEN[credential] };
      // Nothing may be private by the grace of the user's umask alone.
      const umask = process.umask(0);
      try {
        await useProxy(watch, env);
        const withToken = { ...env, CURSORX_TOKEN: watch.secrets.get("the proxy's token") };
        await useShim(watch, withToken);
        await useCommands(watch, withToken);
      } finally {
        process.umask(umask);
      }
      const duringTurns = watch.sightings();
      watch.seen = [];
      watch.look();

      expect(duringTurns).toEqual([...ownFiles, "the proxy's token in STATE/proxy-token"]);
      expect(watch.sightings()).toEqual(["the proxy's token in STATE/proxy-token"]);
      for (const path of watch.recordings) expect(readFileSync(path, "utf8")).toContain("debug: ");
      const modes = [...watch.modes].sort();
      expect(modes).toContain("700 STATE/PROFILE");
      // Inside a private profile, the CLI sets the modes of its own files.
      expect(modes.filter((line) => !/^[67]00 |PROFILE\/(?!cursorx)/.test(line))).toEqual([]);
    },
    120_000,
  );
});
