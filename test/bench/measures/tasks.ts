import assert from "node:assert/strict";
import { binary, execute } from "../../support/binary.ts";
import { type StandIn, standIn } from "../../support/stand-in/stand-in.ts";
import { ratio, type Row, share } from "../report.ts";
import { median, medians, timed } from "../sampling.ts";
import { MODEL, RECORDED_START } from "../workload.ts";

/** How long the model works on each attempt. */
const WORK_MS = 5000;
const REPOSITORY = "git init -q; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m one";

export async function* tasks(): AsyncGenerator<Row> {
  const [detaches, starts]: [number[], number[]] = [[], []];

  /** The time from the first `--detach` until `sessions wait` has every answer. */
  async function attempts(count: number): Promise<number> {
    let prompted = 0;
    await using cli = standIn({
      quirks: RECORDED_START,
      async model(turn) {
        prompted = performance.now();
        await Bun.sleep(WORK_MS);
        await turn.write("fix.txt", "Fixed");
        await turn.say("Done");
      },
    });
    await execute(["sh", "-c", REPOSITORY], { env: cli.env, cwd: cli.workspace });
    const names = Array.from({ length: count }, (_, index) => `fix-${index}`);
    const began = performance.now();
    for (const name of names) {
      const [ms] = await timed(() => run(cli, "-p", "--detach", "--worktree", "-m", MODEL, "-s", name, "Fix it"));
      if (count === 1) detaches.push(ms);
    }
    assert.equal((await run(cli, "sessions", "wait", ...names)).match(/^Done$/gm)?.length, count);
    if (count === 1) starts.push(prompted - began - detaches.at(-1)!);
    return performance.now() - began;
  }

  const { one, three } = await medians({ one: () => attempts(1), three: () => attempts(3) }, { samples: 3, warmUp: 0 });
  yield { ...share("`--detach` vs Cursor's start", median(detaches), median(starts)), atMost: 5 };
  yield { ...ratio("Three attempts in worktrees vs one", three, one), atMost: 1.2 };
}

async function run(cli: StandIn, ...args: string[]): Promise<string> {
  const { stdout, stderr, exitCode } = await execute([await binary(), ...args], { env: cli.env, cwd: cli.workspace });
  assert.equal(exitCode, 0, stderr);
  return stdout;
}
