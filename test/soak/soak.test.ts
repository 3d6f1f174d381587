import { describe, expect, test } from "bun:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { ProxyFront, ShimFront } from "./front.ts";
import { EVERY_MISHAP, planTurns } from "./plan.ts";
import { Site } from "./site.ts";
import { Soak } from "./soak.ts";
import { planTasks, TASK_MISHAPS, TaskSoak } from "./tasks.ts";
import { planCommands, WARM_MISHAPS, WarmSoak } from "./warm.ts";
import { profilesFolder } from "../../src/cursor/profile-folders.ts";
import { HAS_PROCESS_TABLE } from "../support/process-table.ts";

test("a seed gives the same plan each time, and another seed another", async () => {
  expect(await planTurns(7, 100)).toEqual(await planTurns(7, 100));
  expect(await planTurns(7, 100)).not.toEqual(await planTurns(8, 100));
});

describe.if(HAS_PROCESS_TABLE)("a short soak", () => {
  test.concurrent.each([
    ["the proxy", "acp", ProxyFront],
    ["the shim", "print", ShimFront],
  ])(
    "takes %s, under %s, through every mishap",
    async (_, backend, Front) => {
      await using site = new Site(new Front(), backend, () => 60_000);
      const report = await new Soak(site).run(await planTurns(2026, 50));

      expect(report.turns).toBe(50);
      expect(report.toolCalls).toBeGreaterThan(50);
      expect(Object.keys(report.mishaps).sort()).toEqual(EVERY_MISHAP.toSorted());
    },
    180_000,
  );

  test.concurrent(
    "takes warm one-shots through kills of either side",
    async () => {
      await using soak = new WarmSoak("acp", () => 60_000);
      const report = await soak.run(await planCommands(2026, 20));

      expect([report.turns, Object.keys(report.mishaps).sort()]).toEqual([20, WARM_MISHAPS.toSorted()]);
    },
    180_000,
  );

  test.concurrent(
    "takes tasks and their followers through stops and kills",
    async () => {
      await using soak = new TaskSoak("acp", () => 60_000);
      const report = await soak.run(await planTasks(2026, 8));

      expect([report.turns, Object.keys(report.mishaps).sort()]).toEqual([8, TASK_MISHAPS.toSorted()]);
    },
    180_000,
  );
});

/** Goes wrong in the second conversation, when the soak has taken its first measures. */
class FaultyFront extends ProxyFront {
  constructor(fault) {
    super();
    this.fault = fault;
  }

  async start(cli) {
    this.cli = cli;
    return super.start(cli);
  }

  newConversation(number) {
    const converse = super.newConversation(number);
    this.faulted = number > 0;
    return number === 0
      ? converse
      : async (prompt, hooks) => converse(prompt, { ...hooks, ...(await this.fault(hooks, this)) });
  }
}

const FAULTS = {
  "ran twice: the call 1-0-0 came again": ({ runTool }) => ({
    runTool: (input) => runTool(input).then(() => runTool(input)),
  }),
  "lost: the model did not know result-1-0-0": ({ runTool }) => ({
    runTool: (input) => runTool(input).then(() => "nothing"),
  }),
  "mixed up: the model knew result-9-9-9": ({ runTool }) => ({
    runTool: async (input) => `${await runTool(input)} #result-9-9-9`,
  }),
  "failed without cause": (_, { cli }) => void (cli.model = (turn) => turn.crash()),
  hang: (_, { cli }) => void (cli.model = (turn) => turn.stall()),
  // It ends by itself once the sandbox has gone.
  "process leak": (_, { cli }) =>
    void Bun.spawn(["sh", "-c", 'while [ -d "$PWD" ]; do sleep 0.2; done'], { cwd: cli.workspace }),
  "descriptor leak": (_, { address }) =>
    void connect(Number(new URL(address.url).port), "127.0.0.1").on("error", () => {}),
  "profile leak: no session owns stray": (_, { cli }) => mkdirSync(join(profilesFolder(cli.env), "stray")),
  "file leak: stray": (_, { cli }) => writeFileSync(join(cli.env.TMPDIR, "stray"), ""),
};

describe.if(HAS_PROCESS_TABLE)("the soak reports", () => {
  test.concurrent.each(Object.keys(FAULTS))(
    "%s",
    async (violation) => {
      const plans = (await planTurns(1, 2)).map((plan) => ({ ...plan, rounds: [1], mishap: undefined }));
      // The first turn is sound, and gets all the time that it needs.
      const patience = (check) => (check === violation && site.front.faulted ? 2_000 : 60_000);
      await using site = new Site(new FaultyFront(FAULTS[violation]), "acp", patience);

      expect(await new Soak(site).run(plans).catch(String)).toStartWith(`Error: ${violation}`);
    },
    60_000,
  );
});
