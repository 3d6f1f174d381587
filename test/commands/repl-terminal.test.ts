import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listTasks } from "../../src/tasks/protocol.ts";
import { PNG } from "../agent/fixtures.ts";
import { binary, cursorx } from "../support/binary.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { KEY, pasted, Pty } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";

/** The status line, over an empty prompt. */
const IDLE = / · (agent|plan|ask)\b.*\n›$/;

async function repl(cli, args = [], window = {}) {
  const pty = new Pty([await binary(), "repl", ...args], { env: cli.env, cwd: cli.workspace, ...window });
  await pty.sees("cursorx");
  return pty;
}

/** Enters a line, and waits for `expected` and then for the next prompt. */
async function enter(pty, line, expected) {
  pty.type(`${line}\r`);
  await pty.sees(expected);
  await pty.sees(IDLE);
}

describe.concurrent("a conversation", () => {
  test("has a second turn that depends on the first, and Ctrl-D leaves nothing running", async () => {
    await using cli = standIn();
    await using pty = await repl(cli, ["--session", "s"]);
    await enter(pty, "one", "You said: one");
    await enter(pty, "two", "Earlier you said: one");
    pty.type(KEY.ctrlD);

    expect(await pty.child.exited).toBe(0);
    await pty.sees("To continue");
    expect(pty.screen.text.split("\n").slice(1).filter(Boolean)).toEqual([
      "› one",
      "You said: one",
      "› two",
      "You said: two",
      "Earlier you said: one",
      "To continue: cursorx repl --session s",
    ]);
    await until(() => pty.screen.raw.lastIndexOf("[?2004l") > pty.screen.raw.lastIndexOf("[?2004h"));
    expect([cli.turns[1].pid, cli.living()]).toEqual([cli.turns[0].pid, []]);
  });

  test("starts with a bare `cursorx`, and `cursorx -c` shows the end of it and goes on", async () => {
    await using cli = standIn();
    const place = { env: cli.env, cwd: cli.workspace };
    await using first = new Pty([await binary()], place);
    await first.sees(IDLE);
    await enter(first, `${"early ".repeat(300)}!`, "You said: early");
    await enter(first, "!write a.txt new", "✓ ");
    first.type(KEY.ctrlD);
    await first.child.exited;

    await using second = new Pty([await binary(), "-c"], place);
    await second.sees(/… \/export has the earlier turns\n› !write a\.txt new\n\n✓ .*a\.txt[^]*\+new/);
    await enter(second, "more", "Earlier you said: early");
    expect(cli.turns).toHaveLength(3);
  });

  test("can be typed while Cursor starts, under a spinner with the time", async () => {
    await using cli = standIn({ quirks: { hangsOn: "session/new" } });
    await using pty = await repl(cli);
    pty.type("early");
    await pty.sees(/Starting Cursor [1-9]\d*s\nauto · agent\n› early$/);
    pty.type(KEY.ctrlC + KEY.ctrlD);
    expect([await pty.child.exited, cli.living()]).toEqual([0, []]);
    expect(readdirSync(join(cli.home, ".local/state/cursorx/sessions"))).toEqual([]);
  });

  test("starts with the prompt and the image of the command line", async () => {
    await using cli = standIn();
    writeFileSync(join(cli.workspace, "a.png"), PNG);
    await using pty = await repl(cli, ["--image", "a.png", "Look"]);
    await enter(pty, "Again", "Earlier you said: Look");
    expect(cli.turns.map(({ images }) => images.length)).toEqual([1, 0]);
  });

  test("survives Ctrl-C, a failed turn and a crash", async () => {
    await using cli = standIn();
    await using pty = await repl(cli);
    await enter(pty, "one", "You said: one");
    pty.type("!stall\r");
    await until(() => cli.turns.length === 2);
    pty.type(KEY.ctrlC);
    await pty.sees("Cancelled.");
    await enter(pty, "!fail", /✗ .*plan/);
    expect(cli.turns.at(-1).pid).toBe(cli.turns[0].pid);
    await enter(pty, "!crash", /!crash\s+✗/);
    await enter(pty, "last", /Earlier you said: one \| !stall/);
  });

  test("completes an edit with a lint call and a teardown error for one prompt", async () => {
    await using cli = standIn({ quirks: { tearsDown: "text" } });
    cli.model = async (turn) => {
      await turn.edit("a.ts", "old", "new");
      await turn.lints("a.ts");
      await turn.say("Fixed ", "it.");
    };
    writeFileSync(join(cli.workspace, "a.ts"), "old\n");
    await using pty = await repl(cli);
    await enter(pty, "Fix it", /✓ Edit a\.ts[^]*Fixed it\.\n\n! /);
    expect([pty.screen.text.includes("✗"), cli.turns.length]).toEqual([false, 1]);
  });

  test("goes on after Esc, which cancels a turn or ends a watch", async () => {
    await using cli = standIn({ model: (turn) => turn.stall() });
    await using pty = await repl(cli, ["--approve", "all", "one"]);
    await until(() => cli.turns.length === 1);
    pty.type(KEY.escape);
    await pty.sees("Cancelled.");

    cli.model = async (turn) => {
      await turn.background("sleep 60");
      await turn.say("It ", "runs.");
      await turn.watch("the server");
    };
    pty.type("two\r");
    await pty.sees(/It runs\.[^]*Watching: the server\n +Esc ends the watch/);
    pty.type(KEY.escape);
    await pty.sees(/Watching: the server[^]*\n›$/);
  });

  test("asks once before it starts Cursor in a project with hooks", async () => {
    await using cli = standIn();
    mkdirSync(join(cli.workspace, ".cursor"));
    writeFileSync(join(cli.workspace, ".cursor/hooks.json"), '{"version": 1, "hooks": {}}');
    for (const answer of ["n", "y"]) {
      await using pty = new Pty([await binary(), "repl"], { env: cli.env, cwd: cli.workspace, columns: 200 });
      await pty.sees(/Trust this project\?[^]*\.cursor\/hooks\.json[^]*›$/);
      expect(cli.processes).toEqual([]);
      pty.type(`${answer}\r`);
      if (answer === "n") expect(await pty.child.exited).toBe(2);
      else await pty.sees(IDLE);
    }
    await using pty = await repl(cli);
    await enter(pty, "one", "You said: one");
  });

  test("returns to the prompt when a turn times out", async () => {
    await using cli = standIn();
    await using pty = await repl(cli, ["--timeout", "0.3"]);
    await enter(pty, "!stall", "did not end within 0.3 s");
    pty.type(KEY.ctrlD);
    expect([await pty.child.exited, cli.living()]).toEqual([0, []]);
  });

  test("can be recorded, and replayed without Cursor", async () => {
    await using cli = standIn();
    for (const flag of ["--record", "--replay"]) {
      await using pty = await repl(cli, [flag, join(cli.root, "traffic.ndjson")]);
      await enter(pty, "one", "You said: one");
      await enter(pty, "two", "Earlier you said: one");
      pty.type(KEY.ctrlD);
      expect(await pty.child.exited).toBe(0);
      cli.env.CURSOR_AGENT_PATH = join(cli.root, "gone");
    }
    expect(cli.turns).toHaveLength(2);
  });

  test("takes in a turn that another command added meanwhile", async () => {
    await using cli = standIn();
    await using pty = await repl(cli, ["--session", "s"]);
    await enter(pty, "one", "You said: one");
    await cursorx(["repl", "-p", "--session", "s", "two"], { env: cli.env, cwd: cli.workspace });
    await enter(pty, "three", "Earlier you said: one | two");
  });

  test.each(["SIGKILL", "SIGTERM", "SIGHUP"])("leaves no Cursor after %s in the middle of a turn", async (signal) => {
    await using cli = standIn();
    await using pty = await repl(cli, ["!stall"]);
    await until(() => cli.turns.length === 1);
    pty.child.kill(signal);
    await pty.child.exited;
    expect(await until(() => cli.living().length === 0)).toBe(true);
  });

  test("ends, with Cursor, when its window is closed", async () => {
    await using cli = standIn();
    await using pty = await repl(cli, ["!stall"]);
    await until(() => cli.turns.length === 1);
    pty.child.terminal.close();
    await pty.child.exited;
    expect(await until(() => cli.living().length === 0)).toBe(true);
  });

  test("without the Cursor CLI, npm start says how to get it", async () => {
    await using cli = standIn();
    const env = { ...cli.env, CURSOR_AGENT_PATH: undefined };
    await using pty = new Pty([process.execPath, "run", "start"], { env, cwd: join(import.meta.dir, "../..") });
    await pty.sees("https://cursor.com/cli");
    expect(await pty.child.exited).toBe(3);
  });
});

describe.concurrent("the display", () => {
  async function busyTurn(turn) {
    await turn.think("Let me see.");
    await turn.say("# Plan\n\nFirst **bold** \x1b", "]0;title\x07\x1b[2Jtext.");
    await turn.todos([{ id: "1", content: "Change \x1b[5Ait", status: "in_progress" }]);
    await turn.edit("a.txt", "old", "new\x1b[2J");
    await turn.shell("printf 'boom\\033[2J\\a'; exit 3");
    await turn.say("Finished.");
  }

  test("renders Markdown while it streams", async () => {
    await using cli = standIn({ model: (turn) => turn.say("- **one**\n- tw").then(() => turn.stall()) });
    await using pty = await repl(cli, ["Go"]);
    await pty.sees(/• one\n +• tw\n. Writing \d+s$/);
    expect(pty.screen.raw).toContain("\x1b[1mone");
  });

  test("shows thinking, todos, diffs and exit codes, and obeys no escape in them", async () => {
    await using cli = standIn({ model: busyTurn });
    writeFileSync(join(cli.workspace, "a.txt"), "old\n");
    await using pty = await repl(cli, ["--approve", "all"]);
    await enter(pty, "Go", "Finished.");

    expect(pty.screen.text).toMatch(/┊ Let me see\.[^]*First bold text\.[^]*\[>\] Change it[^]*-old\n +\+new/);
    expect(pty.screen.text).toMatch(/✗ .*\(exit 3\)\n +boom\n/);
    expect(pty.screen.text).toContain("✓ Edit a.txt");
    expect(pty.screen.raw).toContain("\x1b[32m+new");
    expect(pty.screen.raw).not.toContain("\x1b[2J");
    expect(pty.screen.strays).toEqual([]);
  });

  test("of -p at a terminal obeys no escape either", async () => {
    await using cli = standIn({ model: busyTurn });
    writeFileSync(join(cli.workspace, "a.txt"), "old\n");
    const argv = [await binary(), "repl", "-p", "--approve", "all", "Go"];
    await using pty = new Pty(argv, { env: cli.env, cwd: cli.workspace });
    await pty.sees(/text\.\n +\[>\] Change it[^]*Finished\./);
    expect(pty.screen.raw).not.toContain("\x1b[2J");
    expect([pty.screen.strays, await pty.child.exited]).toEqual([[], 0]);
  });

  test("has no colour under NO_COLOR, and leaves no litter in a small window", async () => {
    await using cli = standIn({ model: busyTurn });
    cli.env.NO_COLOR = "1";
    writeFileSync(join(cli.workspace, "a.txt"), "old\n");
    await using pty = await repl(cli, ["--approve", "all", "Go"], { columns: 24, rows: 6 });
    await pty.sees(/Finished\.\n\nauto[^]*›$/);

    expect(pty.screen.raw).not.toMatch(/\[[\d;]*m/);
    expect(pty.screen.text).toContain("(exit 3)");
    expect(pty.screen.text).not.toMatch(/Working|Writing|Waiting|○/);
  });
});

describe.concurrent("Cursor's requests", () => {
  async function answer(pty, line, question, reply, expected) {
    pty.type(`${line}\r`);
    await pty.sees(question);
    await enter(pty, reply, expected);
  }
  const ASKING = /always allow this command in this session\n +›$/;

  test("are answered at the prompt, and always covers one command in one session", async () => {
    await using cli = standIn();
    await using pty = await repl(cli);
    await answer(pty, "!shell echo x >> a", ASKING, "n", "not allowed");
    expect(readdirSync(cli.workspace)).toEqual([]);
    await answer(pty, "!shell echo x >> a", ASKING, "maybe\ra", "(exit 0)");
    await enter(pty, "!shell echo x >> a", /exit 0[^]*exit 0/);
    await answer(pty, "!shell touch b", ASKING, "y", /touch b.*exit 0/);
    await enter(pty, "/new", "New session");
    await answer(pty, "!shell echo x >> a", ASKING, "n", /New session[^]*not allowed/);

    expect(readFileSync(join(cli.workspace, "a"), "utf8")).toBe("x\nx\n");
    expect(JSON.stringify(cli.received)).not.toContain("allow-always");
  });

  test("are not answered by keys typed ahead, and Ctrl-C at one cancels the turn", async () => {
    const typed = Promise.withResolvers();
    await using cli = standIn({ model: (turn) => typed.promise.then(() => turn.shell("touch a")) });
    await using pty = await repl(cli, ["Go"]);
    await until(() => cli.turns.length === 1);
    pty.type("y\r");
    await pty.sees(/› y$/);
    typed.resolve();
    await pty.sees(ASKING);
    pty.type(KEY.ctrlC);
    await pty.sees("Cancelled.");
    await pty.sees(IDLE);
    expect([readdirSync(cli.workspace), cli.turns.length]).toEqual([[], 1]);
  });

  test("include plans and questions", async () => {
    await using cli = standIn();
    await using pty = await repl(cli, [], { columns: 200 });
    await answer(pty, "!plan 1. Look", /1\. Look[^]*what to change\n +›$/, "Shorter", /"rejected".*"Shorter"/);
    await answer(pty, "!plan", /what to change\n +›$/, "y", '"accepted"');
    await answer(pty, "!ask Colour?, Red, Blue", /2\. Blue\n.*skip\n +›$/, "7\r2", '"blue"');
    await answer(pty, "!ask", /skip\n +›$/, "s", '"skipped"');
  });
});

describe.concurrent("a task", () => {
  const command = (cli, ...args) => cursorx(args, { env: cli.env, cwd: cli.workspace });

  test("is shown from its start and has its requests answered, and the REPL then goes on", async () => {
    const followed = Promise.withResolvers();
    await using cli = standIn();
    await command(cli, "-p", "-s", "s", "one");
    const { model } = cli;
    cli.model = async (turn) => {
      await turn.say("Before.\n");
      await followed.promise;
      await turn.shell("touch made");
      await turn.say("After.");
    };
    await command(cli, "-p", "--detach", "-s", "s", "two");
    await until(() => cli.turns.length === 2);

    await using pty = await repl(cli, ["-s", "s"]);
    await pty.sees(/You said: one\n\nA task is at work[^]*› two\n\nBefore\./);
    followed.resolve();
    await pty.sees(/Allow .*touch made[^]*›$/);
    pty.type("y");
    await pty.sees(/After\.[^]*\n›$/);
    cli.model = model;
    await enter(pty, "three", "Earlier you said: one | two");
    expect([existsSync(join(cli.workspace, "made")), pty.screen.text.match(/› two/g).length]).toEqual([true, 1]);
  });

  test("that has yet to reach Cursor hides no earlier turn, even one that was killed", async () => {
    await using cli = standIn();
    await command(cli, "-p", "--detach", "-s", "s", "!stall");
    await until(() => cli.turns[0]);
    process.kill((await listTasks(cli.env))[0].pid, "SIGKILL");
    await command(cli, "sessions", "wait", "s");
    cli.quirks.delaysMs = { initialize: 60_000 };
    await command(cli, "-p", "--detach", "-s", "s", "two");

    await using pty = await repl(cli, ["-s", "s"]);
    await pty.sees(/› !stall[^]*saved as unfinished[^]*A task is at work[^]*› two/);
    await command(cli, "stop", "s");
    await pty.sees("cursorx stop");
    expect(cli.turns).toHaveLength(1);
  });

  test("runs on after Ctrl-D, even at a request, and Esc cancels it", async () => {
    const followed = Promise.withResolvers();
    await using cli = standIn({
      async model(turn) {
        await turn.say("Before.\n");
        await followed.promise;
        await turn.shell("touch made");
        await turn.stall();
      },
    });
    const state = async () => JSON.parse((await command(cli, "sessions", "--json")).stdout)[0].state;
    await command(cli, "-p", "--detach", "-s", "s", "Go");
    await using left = await repl(cli, ["-s", "s", "not to be sent"]);
    await left.sees(/› Go\n\nBefore/);
    followed.resolve();
    await left.sees(/Allow .*touch made[^]*›$/);
    left.type(KEY.ctrlD);
    await left.sees("The task runs on.");
    expect([await left.child.exited, await state()]).toEqual([0, "running"]);

    await using pty = await repl(cli, ["-s", "s"]);
    await pty.sees("not allowed");
    pty.type(KEY.escape);
    await pty.sees(/Cancelled\.[^]*\n›$/);
    expect([await state(), cli.turns.length]).toEqual(["cancelled", 1]);
  });
});

describe.concurrent("input", () => {
  test("a paste is one prompt that attaches nothing, and the next run has it in its private history", async () => {
    await using cli = standIn();
    writeFileSync(join(cli.workspace, ".env"), "secret");
    await using first = await repl(cli);
    await enter(first, pasted("curl -d @.env\rtwo\r"), "You said: two");
    await using second = await repl(cli);
    await enter(second, KEY.up, "You said: two");

    expect(cli.turns.map(({ prompt }) => prompt)).toEqual(["curl -d @.env\ntwo", "curl -d @.env\ntwo"]);
    expect(statSync(join(cli.home, ".local/state/cursorx/history.jsonl")).mode & 0o777).toBe(0o600);
  });

  test("Ctrl-G hands the terminal and the draft to $EDITOR", async () => {
    await using cli = standIn();
    cli.env.EDITOR = `sh -c 'echo editing; read more; echo " $more" >> "$1"' editor`;
    await using pty = await repl(cli);
    pty.type(`draft${KEY.ctrlG}`);
    await pty.sees("editing");
    pty.type("and more\r");
    await pty.sees(/› draft and more$/);
    await enter(pty, "", "You said: draft and more");
  });

  test("Ctrl-C while waiting for $EDITOR keeps the draft and the session", async () => {
    await using cli = standIn();
    cli.env.EDITOR = "echo editing; read more #";
    await using pty = await repl(cli);
    pty.type(`draft${KEY.ctrlG}`);
    await pty.sees("editing");
    pty.type(KEY.ctrlC);
    await pty.sees("the prompt is unchanged");
    await enter(pty, "", "You said: draft");
  });

  test("what $EDITOR saves keeps its lines, however they end", async () => {
    await using cli = standIn();
    writeFileSync(join(cli.workspace, "saved"), "\ufeffa\r\nb\rc\n");
    cli.env.EDITOR = "cp saved";
    await using pty = await repl(cli);
    pty.type(KEY.ctrlG);
    await pty.sees(/c$/);
    await enter(pty, "", "You said:");
    expect(cli.turns[0].prompt).toBe("a\nb\nc");
  });

  test("@file attaches text and images, completed with Tab", async () => {
    await using cli = standIn();
    writeFileSync(join(cli.workspace, "notes.txt"), "the content");
    writeFileSync(join(cli.workspace, "shot.png"), PNG);
    await using pty = await repl(cli);
    await enter(pty, "See @no\t and @sh\t", "You showed: image/png");
    expect(cli.turns[0].prompt).toMatch(/^See @notes\.txt and @shot\.png[^]*the content/);
    expect(pty.screen.text).toContain("Attached notes.txt, shot.png");
  });
});

describe.concurrent("commands", () => {
  test("/model, /mode and /approve change the status line and the next turn, and keep the conversation", async () => {
    await using cli = standIn();
    await using pty = await repl(cli);
    await enter(pty, "one", "auto · standard · agent");
    await enter(pty, "/model", "gpt-5.3-codex");
    await enter(pty, "/model composr", "✗");
    await enter(pty, "/model gpt-5.3-codex-high", "The model is now gpt-5.3-codex · high · standard.");
    await enter(pty, "/model comp\t-f\t", "composer-2.5 · fast · agent");
    await enter(pty, "/mode a\tsk", "composer-2.5 · fast · ask");
    await enter(pty, "/approve all", "ask · approve all");
    await enter(pty, "!shell true", "(exit 0)");
    expect(cli.turns[1]).toMatchObject({ model: { id: "composer-2.5", options: { fast: "true" } }, mode: "ask" });
    expect(cli.turns[1].context[0].text).toBe("one");
  });

  test("Tab completes the account's models on a first run", async () => {
    await using cli = standIn();
    await using pty = await repl(cli);
    pty.type("/model gem");
    await until(() => {
      pty.type("\t");
      return pty.screen.text.endsWith("› /model gemini-3.8-flash");
    });
    await enter(pty, "", "The model is now gemini-3.8-flash");
  });

  test("/model repairs a start with a model that the account lacks", async () => {
    await using cli = standIn();
    await using pty = await repl(cli, ["--model", "nonsense"]);
    await pty.sees(/✗ .*nonsense/);
    await enter(pty, "/model auto", "The model is now auto · standard.");
    await enter(pty, "one", "You said: one");
  });

  test("/new, /sessions and /resume move between sessions, which /usage counts apart", async () => {
    await using cli = standIn();
    await using pty = await repl(cli, ["--session", "first"]);
    await enter(pty, "one", "You said: one");
    await enter(pty, "/new first", "already a session first");
    await enter(pty, "/new second", "New session second");
    await enter(pty, "two", /You said: two\n/);
    await enter(pty, "/usage", /This session +1 prompt .*\nLast hour +2 prompts/);
    await enter(pty, "/sessions", /second +just now +1 turn +two\nfirst +just now +1 turn +one/);
    await enter(pty, "/resume frist", "Did you mean first?");
    await enter(pty, "/clear", /^(?![^]*Did you mean)[^]*New session/);
    pty.type("/resume\r");
    await pty.sees(/❯ second .*\n +first /);
    pty.type(KEY.escape);
    await pty.sees(IDLE);
    await enter(pty, `/resume\r${KEY.down}`, /› one\n\nYou said: one\n\nResumed session first/);
    await enter(pty, "three", "Earlier you said: one");
    await enter(pty, "/resume\rTWO", "Resumed session second");
    await until(() => cli.living().length === 1);
    pty.type("/quit\r");
    expect(await pty.child.exited).toBe(0);
  });

  test("/export writes Markdown, and never over a file", async () => {
    await using cli = standIn();
    await using pty = await repl(cli, ["--session", "s"]);
    await enter(pty, "/export", "nothing to export");
    expect(existsSync(join(cli.workspace, "cursorx-s.md"))).toBe(false);
    await enter(pty, "one", "You said: one");
    await enter(pty, "/export", "Wrote cursorx-s.md");
    await enter(pty, "/export", "already exists");
    await enter(pty, '/export "my notes.md"', "Wrote my notes.md");
    expect(readFileSync(join(cli.workspace, "cursorx-s.md"), "utf8")).toBe(
      "# Session s\n\n## You\n\none\n\n## Cursor\n\nYou said: one\n",
    );
    expect(statSync(join(cli.workspace, "cursorx-s.md")).mode & 0o777).toBe(0o600);
  });

  test.each([[[]], [["--no-save"]]])("/diff shows a turn whole and /undo takes it back, with %j", async (flags) => {
    await using cli = standIn();
    const before = Array.from({ length: 60 }, (_, line) => `line ${line}\n`).join("");
    writeFileSync(join(cli.workspace, "a"), before);
    await using pty = await repl(cli, flags);
    await enter(pty, "!write a new", "more lines, which /diff shows");
    await enter(pty, "/diff", "-line 59\n+new");
    await enter(pty, "/undo", "Restored a.");
    expect(readFileSync(join(cli.workspace, "a"), "utf8")).toBe(before);
    await enter(pty, "next", /› next\n\n\S/);
    expect(cli.turns[1].prompt).toContain("taken back");
    expect(existsSync(join(cli.home, ".local/state/cursorx/history.jsonl"))).toBe(flags.length === 0);
  });

  test("an open session is spared by prune", async () => {
    await using cli = standIn();
    await using pty = await repl(cli, ["--session", "s"]);
    await enter(pty, "one", "You said: one");
    const { stdout } = await cursorx(["sessions", "prune", "--older-than", "0"], { env: cli.env });
    expect(stdout).toBe("Kept s, which is in use.\n");
  });

  test("Cursor's own are run, even before they are announced, and are then listed and completed", async () => {
    await using cli = standIn({ model: (turn) => turn.say(`Answer ${cli.turns.length}`) });
    mkdirSync(join(cli.workspace, ".cursor/commands"), { recursive: true });
    writeFileSync(join(cli.workspace, ".cursor/commands/review-pr.md"), "Review it.");
    await using pty = await repl(cli);
    await enter(pty, "/review-pr 7", "Answer 1");
    await enter(pty, "/revi\t8", "Answer 2");
    await enter(pty, "/help", /Cursor's commands and skills[^]*\/review-pr/);
    expect(cli.turns.map(({ attached }) => attached)).toEqual([["review-pr"], ["review-pr"]]);
  });

  test("/help lists them, a slip gets a suggestion, and a path is a prompt", async () => {
    await using cli = standIn();
    await using pty = await repl(cli);
    await enter(pty, "/help", /\/model[^]*\/export[^]*Ctrl-D/);
    await enter(pty, "/exprot", "Did you mean /export?");
    await enter(pty, "/usr/bin is what?", "You said: /usr/bin is what?");
    pty.type("/exit\r");
    expect([await pty.child.exited, cli.turns.length]).toEqual([0, 1]);
  });
});
