import assert from "node:assert/strict";
import { binary, execute } from "../../support/binary.ts";
import { fetchHosts, hostCommand } from "../../support/pinned-hosts.ts";
import { type StandIn, standIn } from "../../support/stand-in/stand-in.ts";
import { ratio, type Row, share } from "../report.ts";
import { median, QUICK, timed } from "../sampling.ts";
import { MODEL, RECORDED_START } from "../workload.ts";

const PROMPTS = Array.from({ length: QUICK ? 2 : 10 }, (_, index) => `Step ${index}`);

/** The commands of a shell loop. Nothing times `after`. */
interface Loop {
  before?: string[];
  each: string[];
  after: string[];
}

export async function* oneShots(): AsyncGenerator<Row> {
  await fetchHosts(["acpx"]);
  const cursorx = await binary();
  const ours = await timesOf(() => ({
    each: [cursorx, "repl", "-p", "--warm", "--session", "loop", "--model", MODEL],
    after: [cursorx, "stop", "--all"],
  }));
  const theirs = await timesOf((cli) => {
    const acpx = [...hostCommand("acpx").with(0, Bun.which("node")!), "--agent", `${cli.path} acp`];
    return {
      before: [...acpx, "sessions", "ensure"],
      each: [...acpx, "--ttl", "60", "--format", "quiet", "prompt"],
      after: [...acpx, "sessions", "close"],
    };
  });
  yield { ...ratio("Ten `-p --warm` commands vs acpx", sum(ours), sum(theirs)), atMost: 0.35 };
  yield { ...share("A later command vs the first", median(ours.slice(1)), ours[0]!), atMost: 10 };
}

/** The time of each command, from spawn to exit. */
async function timesOf(loopOn: (cli: StandIn) => Loop): Promise<number[]> {
  await using cli = standIn({ model: (turn) => turn.say(`Did ${turn.prompt}`), quirks: RECORDED_START });
  const { before, each, after } = loopOn(cli);
  const run = (argv: string[]) => execute(argv, { env: cli.env, cwd: cli.workspace });
  try {
    const times = before ? [(await timed(() => run(before)))[0]] : [];
    for (const prompt of PROMPTS) {
      const [ms, { stdout, stderr }] = await timed(() => run([...each, prompt]));
      assert.equal(stdout.trim(), `Did ${prompt}`, stderr);
      times.push(ms);
    }
    assert.equal(cli.turns.at(-1)!.context.length, 2 * PROMPTS.length, "The prompts did not go to one session.");
    return times;
  } finally {
    await run(after);
  }
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value);
}
