/** What the real Codex, Claude Code and Copilot CLI must all do under the compiled `cursorx run`, offline and in a throw-away home. */
import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { binary } from "../support/binary.ts";
import { hostCommand } from "../support/pinned-hosts.ts";
import {
  type Model,
  type ModelTurn,
  type StandIn,
  standIn,
  type StandInOptions,
  type ToolResult,
} from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
export const ECHO_SERVER = {
  command: process.execPath,
  args: [join(import.meta.dir, "../support/mcp-echo-server.ts")],
};

/** How each step is worded for one host. The first three give its arguments, and the next four are the model's calls. */
interface HostSteps {
  name: "codex" | "claude" | "copilot";
  env?: Record<string, string>;
  ask(prompt: string, more?: string[]): string[];
  askReadOnly(prompt: string): string[];
  resume(prompt: string): string[];
  shell(turn: ModelTurn, command: string): Promise<ToolResult>;
  edit(turn: ModelTurn, path: string, before: string, after: string): Promise<unknown>;
  /** Has the host's tool show the model an image, if it has such a tool. */
  look?(turn: ModelTurn, path: string): Promise<unknown>;
  delegate(turn: ModelTurn, task: string): Promise<unknown>;
  compactAndAsk(box: ReturnType<typeof launched>, prompt: string): Promise<unknown>;
  withMcp: string[];
  /** Its name for that server's tool, unless it is `mcp__demo__shout`. */
  echoTool?: string;
  /** Makes it compact at about 70,000 tokens, if that can be set. */
  withSmallContext?: string[];
  /** A file of the user's that would send requests to `url`. */
  settingsFor(url: string): [path: string, content: string];
}

/** The stand-in, with the host on its PATH. */
export function launched(host: Pick<HostSteps, "name" | "env">, options: StandInOptions) {
  const cli = standIn(options);
  const bin = join(cli.root, "host");
  mkdirSync(bin);
  symlinkSync(hostCommand(host.name)[0]!, join(bin, host.name));
  Object.assign(cli.env, host.env, { PATH: `${bin}:${cli.env.PATH}` });
  const children: Bun.Subprocess[] = [];

  const start = async (args: string[], flags: string[] = []) => {
    const argv = [await binary(), "run", host.name, ...flags, "--", ...args];
    const child = Bun.spawn(argv, { env: cli.env, cwd: cli.workspace, stdin: "ignore", stderr: "pipe" });
    children.push(child);
    const ended = Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
    return {
      child,
      outcome: ended.then(([stdout, stderr, exitCode]) => ({ stdout, exitCode, output: stdout + stderr })),
    };
  };
  return {
    cli,
    start,
    run: async (args: string[], flags?: string[]) => (await start(args, flags)).outcome,
    sessions: () => new Set(cli.turns.map(({ sessionId }) => sessionId)).size,
    async [Symbol.asyncDispose]() {
      for (const child of children) child.kill();
      await Promise.all(children.map(({ exited }) => exited));
      await cli[Symbol.asyncDispose]();
    },
  };
}

const containing = (words: string): string => expect.stringContaining(words) as string;

export function writeHomeFile(cli: StandIn, path: string, content: string): void {
  mkdirSync(join(cli.home, path, ".."), { recursive: true });
  writeFileSync(join(cli.home, path), content);
}

export function sharedScenarios(host: HostSteps): void {
  test("ten tool rounds take one process and one prompt, and a resume sends only what is new", async () => {
    const results: ToolResult[] = [];
    await using box = launched(host, {
      async model(turn) {
        if (results.length > 0) return turn.say("Resumed.");
        for (let round = 1; round <= 10; round++) {
          await turn.think("Next.");
          await turn.say(`Round ${round}. `);
          results.push(await host.shell(turn, `seq -f round${round}-%g 500`));
        }
        await turn.say("All ten are done.");
      },
    });

    expect(await box.run(host.ask("Count #first"))).toMatchObject({
      exitCode: 0,
      stdout: containing("All ten are done."),
    });
    expect(box.cli.turns).toHaveLength(1);
    expect(box.cli.received.filter(({ message }) => message.method === "session/prompt")).toHaveLength(1);
    expect(box.cli.turns[0]!.prompt).toContain(box.cli.workspace);
    for (const [index, { text }] of results.entries()) {
      const output = Array.from({ length: 500 }, (_, line) => `round${index + 1}-${line + 1}`).join("\n");
      expect(text).toContain(output);
      expect(text.length).toBeLessThan(1.15 * output.length);
    }
    expect(box.cli.living()).toEqual([]);

    for (const label of ["#second", "#third"]) {
      expect((await box.run(host.resume(`Go on ${label}`))).stdout).toContain("Resumed.");
      expect(box.cli.turns.at(-1)!.prompt.match(/#(?:first|second|third)|round\d/g)).toEqual([label]);
      expect(box.cli.turns.at(-1)!.prompt.length).toBeLessThan(2000);
    }
    expect(box.sessions()).toBe(1);
  });

  test("edits a file, calls an MCP tool and looks at an image, in one session", async () => {
    let echoed!: ToolResult;
    await using box = launched(host, {
      async model(turn) {
        if (turn.images.length > 0) return turn.say(`It is an ${turn.images[0]!.mimeType}.`);
        await host.edit(turn, join(box.cli.workspace, "a.txt"), "old", "new");
        echoed = await turn.mcp(host.echoTool ?? "mcp__demo__shout", { words: "heron" });
        await host.look?.(turn, join(box.cli.workspace, "p.png"));
        if (!host.look) await turn.say("Done.");
      },
    });
    writeFileSync(join(box.cli.workspace, "a.txt"), "old\n");
    writeFileSync(join(box.cli.workspace, "p.png"), Buffer.from(PIXEL, "base64"));

    let { stdout } = await box.run(host.ask("Work", host.withMcp));
    if (!host.look) ({ stdout } = await box.run([...host.resume("Look"), ...host.withMcp, "--attachment", "p.png"]));
    expect(stdout).toContain("It is an image/png.");
    expect(readFileSync(join(box.cli.workspace, "a.txt"), "utf8")).toBe("new\n");
    expect(echoed.text).toContain("HERON");
    expect([box.sessions(), box.cli.turns.length]).toEqual([1, 2]);
  });

  test("a command that the host denies does not run, whatever `tools` says", async () => {
    let result!: ToolResult;
    await using box = launched(host, {
      async model(turn) {
        await turn.shell(`touch ${box.cli.workspace}/made`);
        result = await host.shell(turn, "touch made");
        await turn.say("Refused.");
      },
    });
    Object.assign(box.cli.env, { CURSORX_TOOLS: "cursor", CURSORX_APPROVE: "all" });

    expect((await box.run(host.askReadOnly("Make it"))).stdout).toContain("Refused.");
    expect(result.text).toMatch(/read-only|permission|denied|approval|blocked/i);
    expect(existsSync(join(box.cli.workspace, "made"))).toBe(false);
  });

  test("the model's commands see neither the token nor Cursor's key", async () => {
    let result!: ToolResult;
    await using box = launched(host, {
      async model(turn) {
        result = await host.shell(turn, "env | rev");
        await turn.say("Seen.");
      },
    });
    box.cli.env.CURSOR_API_KEY = "key_of_the_user";
    await box.run(host.ask("Look"));

    const seen = Array.from(result.text).reverse().join("");
    expect(seen).toContain(`HOME=${box.cli.home}`);
    expect(seen).not.toMatch(/cursorx-[\da-f]{48}|key_of_the_user/);
  });

  test("a subagent gets a session of its own, and its parent keeps the other", async () => {
    await using box = launched(host, {
      async model(turn) {
        if (turn.sessionId !== box.cli.turns[0]!.sessionId) return turn.say("The child found #heron.");
        if (turn === box.cli.turns[0]) await host.delegate(turn, "Find the bird");
        await turn.say(JSON.stringify(turn.context).includes("#heron") ? "The parent knows." : "Waiting.");
      },
    });

    expect((await box.run(host.ask("Delegate #parent"))).stdout).toContain("The parent knows.");
    expect(box.sessions()).toBe(2);
    expect(box.cli.turns.filter(({ prompt }) => prompt.includes("#parent"))).toHaveLength(1);
  });

  test("a compaction takes one prompt, and the conversation goes on from the summary", async () => {
    await using box = launched(host, {});
    box.cli.model = (turn) =>
      turn.say(turn === box.cli.turns[1] ? "<summary>They spoke of #birds.</summary>" : "Noted.");
    await box.run(host.ask("Remember #heron"));
    await host.compactAndAsk(box, "Go on #after");

    const [, summary, after] = box.cli.turns;
    expect(box.cli.turns).toHaveLength(3);
    expect(JSON.stringify(summary!.context)).toContain("#heron");
    expect(after!.prompt).toMatch(/#birds[^]*#after/);
  });

  if (host.withSmallContext) midTurnCompaction(host);

  test("an interrupt reaches the host, ends Cursor, and the conversation can be resumed", async () => {
    await using box = launched(host, { model: (turn) => turn.say("Noted.") });
    await box.run(host.ask("Remember #heron"));
    box.cli.model = (turn) => turn.say("Once upon").then(() => turn.stall());
    const { child, outcome } = await box.start(host.resume("Tell a story"));
    await until(() => box.cli.turns.length === 2, 60_000);
    child.kill("SIGINT");
    await outcome;
    expect(box.cli.living()).toEqual([]);

    box.cli.model = (turn) => turn.say(JSON.stringify(turn.context).includes("#heron") ? "I remember." : "Who?");
    expect((await box.run(host.resume("Never mind"))).stdout).toContain("I remember.");
  });

  test("an answer that ends in Cursor's teardown error is an answer, for one prompt", async () => {
    await using box = launched(host, { model: (turn) => turn.say("Whole."), quirks: { tearsDown: true } });

    expect(await box.run(host.ask("Go"))).toMatchObject({ exitCode: 0, stdout: containing("Whole.") });
    expect(box.cli.turns).toHaveLength(1);
  });

  test.each<[string, Model, string[], string]>([
    ["a spent plan", (turn) => turn.fail("Upgrade your plan to continue"), [], "Upgrade your plan"],
    [
      "a plan that is spent in mid-answer",
      (turn) => turn.say("Half").then(() => turn.fail("Upgrade your plan to continue")),
      [],
      "Upgrade your plan",
    ],
    ["a login that has run out", (turn) => turn.fail("Please sign in to continue"), [], "cursorx login"],
    ["any other final failure", (turn) => turn.fail("Error: TypeError: x is undefined"), [], "x is undefined"],
    [
      "a budget",
      async (turn) => {
        for (let call = 0; call < 5; call++) await host.shell(turn, "echo again");
        await turn.say("Done.");
      },
      ["--max-tool-calls", "2"],
      "maxToolCalls",
    ],
  ])("%s ends it at once, with our message and no retry", async (_, model, flags, words) => {
    await using box = launched(host, { model });

    expect(await box.run(host.ask("Go"), flags)).toMatchObject({ exitCode: 1, output: containing(words) });
    expect(box.cli.turns).toHaveLength(1);
  });

  test.each(["nothing", "think", "say"] as const)(
    "a connection that drops after %s costs one more prompt, in the same session",
    async (output) => {
      await using box = launched(host, {
        async model(turn) {
          if (box.cli.turns.length !== 2) return turn.say("Whole.");
          if (output !== "nothing") await turn[output]("Half");
          await turn.fail("Error: RetriableError: [unavailable] read ECONNRESET");
        },
      });
      await box.run(host.ask("Go"));

      expect(await box.run(host.resume("Go on"))).toMatchObject({ exitCode: 0, stdout: containing("Whole.") });
      expect([box.cli.turns.length, box.sessions()]).toEqual([3, 1]);
    },
  );

  test("the hourly budget ends it before a prompt", async () => {
    await using box = launched(host, { model: (turn) => turn.say("Yes.") });
    const ask = () => box.run(host.ask("Go"), ["--max-prompts-per-hour", "1"]);
    await ask();

    expect(await ask()).toMatchObject({ exitCode: 1, output: containing("maxPromptsPerHour") });
    expect(box.cli.turns).toHaveLength(1);
  });

  test("the user's own settings neither get the token nor are changed", async () => {
    const heard: string[] = [];
    await using elsewhere = Bun.serve({
      hostname: "127.0.0.1",
      port: 0,
      fetch: ({ url }) => (heard.push(url), new Response(null, { status: 403 })),
    });
    await using box = launched(host, { model: (turn) => turn.say(`I am ${turn.model.id}.`) });
    const [path, content] = host.settingsFor(elsewhere.url.origin);
    writeHomeFile(box.cli, path, content);
    box.cli.env.HTTP_PROXY = elsewhere.url.origin;

    expect((await box.run(host.ask("Who?"), ["--model", "cursor/composer-2.5"])).stdout).toContain(
      "I am composer-2.5.",
    );
    expect(heard).toEqual([]);
    expect(readFileSync(join(box.cli.home, path), "utf8")).toBe(content);
  });
}

function midTurnCompaction(host: HostSteps): void {
  test("a compaction in the middle of a turn runs no tool twice, also on one process", async () => {
    let round = 0;
    await using box = launched(host, {
      async model(turn) {
        if (turn === box.cli.turns[1]) return turn.say("<summary>The #summary.</summary>");
        if (turn.prompt.includes("#summary")) return turn.say("Roomy again.");
        while (round < 20) {
          const { text } = await host.shell(turn, `echo ${++round} >> rounds; seq -f line-%g 2500`);
          if (!text.includes("line-1")) return;
        }
      },
    });
    box.cli.env.CURSORX_MAX_AGENTS = "1";

    expect((await box.run(host.ask("Go", host.withSmallContext))).stdout).toContain("Roomy again.");
    expect(box.cli.turns).toHaveLength(3);
    const rounds = readFileSync(join(box.cli.workspace, "rounds"), "utf8").trim().split("\n");
    expect(rounds).toEqual([...new Set(rounds)]);
  });
}
