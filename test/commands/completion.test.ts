import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { SessionStore } from "../../src/agent/session-store.ts";
import { binary, cursorx } from "../support/binary.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { Pty } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";

/** What is typed before Tab, and the words that the shell then passes on. */
const COMPLETIONS = [
  ["sess", ["sessions"]],
  ["repl --read-o", ["repl", "--read-only"]],
  ["-p --mode pl", ["-p", "--mode", "plan"]],
  ["repl --approve=no", ["repl", "--approve=none"]],
  ["repl -m aut", ["repl", "-m", "auto"]],
  ["repl --session My", ["repl", "--session", "My task"]],
  ["sessions show a", ["sessions", "show", "a:$(b)"]],
  ["repl --file not", ["repl", "--file", "notes.md"]],
];

/** Each starts with the script loaded. The wrapper lets Tab ask cursorx, and writes down what Enter would run. */
const WRAPPER = `cursorx() { if [ "$1" = complete ]; then command cursorx "$@"; else printf '%s|' "$@" >> ran; echo >> ran; fi; }`;
const SHELLS = {
  bash: [["--norc"], `eval "$(cursorx completion bash)"; ${WRAPPER}`],
  zsh: [["-f"], `autoload -U compinit; compinit -uD; source <(cursorx completion zsh); ${WRAPPER}`],
  fish: [
    ["--no-config", "--private"],
    `cursorx completion fish | source; function cursorx; if [ $argv[1] = complete ]; command cursorx $argv; else; printf '%s|' $argv >> ran; echo >> ran; end; end`,
  ],
};

describe("in a real shell", () => {
  const cli = standIn();
  afterAll(() => cli[Symbol.asyncDispose]());
  beforeAll(async () => {
    const session = {
      version: 1,
      cwd: "/",
      updatedAt: "2026-01-01T00:00:00Z",
      model: "auto",
      mode: "agent",
      turns: [],
    };
    for (const name of ["My task", "a:$(b)"]) await new SessionStore(cli.env).save(name, session);
  });

  for (const [shell, [flags, setUp]] of Object.entries(SHELLS)) {
    test.if(Bun.which(shell) !== null)(`${shell} completes commands, flags, models, sessions and files`, async () => {
      const cwd = join(cli.workspace, shell);
      mkdirSync(cwd);
      for (const file of ["notes.md", "ran"]) writeFileSync(join(cwd, file), "");
      const env = { ...cli.env, PATH: `${dirname(await binary())}:${cli.env.PATH}` };
      await using pty = new Pty([Bun.which(shell), ...flags], { env, cwd });
      const ran = async () => (await Bun.file(join(cwd, "ran")).text()).split("\n").slice(0, -1);

      pty.type(`${setUp}\r`);
      for (const [index, [typed]] of COMPLETIONS.entries()) {
        pty.type(`cursorx ${typed}\t\r`);
        await until(async () => (await ran()).length > index);
      }
      expect(await ran()).toEqual(COMPLETIONS.map(([, words]) => `${words.join("|")}|`));
      expect(cli.processes).toEqual([]);
    });
  }
});

test("an unknown shell is bad usage", async () => {
  expect(await cursorx(["completion", "bahs"], { env: {} })).toMatchObject({
    stderr: expect.stringContaining("Did you mean bash?"),
    exitCode: 2,
  });
});
