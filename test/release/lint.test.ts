import { expect, test } from "bun:test";
import { ROOT } from "../../scripts/compile.ts";
import { execute } from "../support/binary.ts";
import { program } from "../support/programs.ts";

const CLEAN = { stdout: "", stderr: "", exitCode: 0 };
const files = (pattern) => [...new Bun.Glob(pattern).scanSync({ cwd: ROOT, dot: true })];
const run = (...argv) => execute(argv, { env: process.env, cwd: ROOT });

test("the workflows pass actionlint", async () => {
  const shellcheck = `-shellcheck=${await program("shellcheck")}`;
  expect(await run(await program("actionlint"), shellcheck, ...files(".github/workflows/*"))).toEqual(CLEAN);
});

test("the shell scripts pass shellcheck", async () => {
  expect(await run(await program("shellcheck"), ".ci/run", ...files("{scripts,test,examples}/**/*.sh"))).toEqual(CLEAN);
});
