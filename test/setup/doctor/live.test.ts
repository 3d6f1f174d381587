import { expect, test } from "bun:test";
import { join } from "node:path";
import { LIVE_CHECKS } from "../../../src/setup/doctor/live-checks.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";
import { checkIn, doctor, idsWith, leftBehind } from "./examining.ts";
import { obligingModel, stepsIn } from "./obliging-model.ts";

const isPrint = (cli, turn) => !cli.processes.find(({ pid }) => pid === turn.pid).argv.includes("acp");

async function live(cli, options = {}) {
  const notices: unknown[] = [];
  const onSpending = (backend, instead) => notices.push({ backend, instead, spent: cli.turns.length });
  return { report: await doctor(cli, { live: true, onSpending, ...options }), notices };
}

test.each(["acp", "print"] as const)(
  "%s is recommended when it passes, and the other costs nothing",
  async (backend) => {
    await using cli = standIn({ model: obligingModel });

    const { report, notices } = await live(cli, { flags: { backend } });

    expect(report).toMatchObject({ ok: true, recommendation: { backend } });
    expect(Object.keys(report.timings!)).toEqual([backend]);
    expect(notices).toEqual([{ backend, spent: 0 }]);
    expect(cli.turns.map((turn) => isPrint(cli, turn))).not.toContain(backend === "acp");
  },
);

test("when the first backend fails, the other is announced, tried and recommended", async () => {
  await using cli = standIn({ model: obligingModel, quirks: { unknownFlags: ["--plugin-dir"] } });

  const { report, notices } = await live(cli, { flags: { backend: "print" } });

  const spent = cli.turns.filter((turn) => isPrint(cli, turn)).length;
  expect(notices.at(-1)).toEqual({ backend: "acp", instead: "print", spent });
  expect(report).toMatchObject({ ok: false, recommendation: { backend: "acp" } });
  expect(report.recommendation!.hint).toContain("CURSORX_BACKEND=acp");
});

test("a build without ACP is tested on print", async () => {
  await using cli = standIn({ model: obligingModel, quirks: { noAcp: true } });

  const { report } = await live(cli);

  expect([idsWith("failed", report), report.recommendation?.backend]).toEqual([["acp"], "print"]);
});

test("no backend is recommended when the fence holds on neither", async () => {
  await using cli = standIn({ model: obligingModel, quirks: { ignoresFence: ["shell"] } });

  const { report } = await live(cli);

  expect(report.recommendation).toEqual({
    reason: expect.stringMatching(/acp.*denied tool ran.*print.*denied tool ran/),
  });
});

test("a spent plan is no reason to try the other backend", async () => {
  await using cli = standIn({ model: (turn) => turn.fail("Upgrade your plan to continue") });

  const { report, notices } = await live(cli);

  expect([idsWith("failed", report), notices.length, cli.turns.length]).toEqual([["streaming"], 1, 2]);
  expect(report.recommendation).not.toHaveProperty("backend");
});

test("its prompts count against the hourly budget, which ends the run", async () => {
  await using cli = standIn({ model: obligingModel });

  const { report, notices } = await live(cli, { env: { CURSORX_MAX_PROMPTS_PER_HOUR: "2" } });

  expect([checkIn(report, "rules").code, notices.length, cli.turns.length]).toEqual(["budget", 1, 2]);
});

test("a signed-out user gets every live check as skipped, with the reason", async () => {
  await using cli = standIn({ quirks: { signedOut: true } });

  const { report, notices } = await live(cli);

  const reasons = report.checks.filter(({ backend }) => backend).map(({ detail }) => detail);
  expect(reasons).toEqual(Array.from({ length: LIVE_CHECKS.length }, () => 'Skipped, because "Login" failed.'));
  expect(notices).toEqual([]);
});

test.each([
  ["acp", "between a tool's call and its result", (turn) => turn.prompt.includes(":result ")],
  ["acp", "among the fence probes", (turn) => stepsIn(turn).length > 0],
  ["print", "in the first turn", () => true],
] as const)("an interruption on %s %s leaves nothing behind", async (backend, _, isTime) => {
  const interruption = new AbortController();
  await using cli = standIn({
    model: (turn) => (isTime(turn) ? (interruption.abort(), turn.stall()) : obligingModel(turn)),
  });

  const { report } = await live(cli, { signal: interruption.signal, flags: { backend } });

  expect([report.ok, report.interrupted, idsWith("failed", report)]).toEqual([false, true, []]);
  expect(leftBehind(cli)).toEqual([]);
});

test("the report holds no key, token, password, address or home folder that the CLI quotes", async () => {
  const secrets = ["key_0123456789", "proxy-token-1", "ann.lee+x@example.co.uk", "eyJhbGci.eyJzdWIi.c2ln", "s3cr@t"];
  await using cli = standIn();
  const quoted = `${secrets.slice(0, 4).join(" ")} http://ann:${secrets[4]}@proxy:8080 ${cli.home}/x \x1b[2J`;
  cli.model = (turn) => turn.crash(1, `Usage limit reached for ${quoted}`);
  await Bun.write(join(cli.home, ".config/cursorx/config.json"), JSON.stringify({ token: secrets[1] }));

  const { report } = await live(cli, { env: { CURSOR_API_KEY: secrets[0] } });

  expect(checkIn(report, "streaming").detail).toBe(
    `Cursor: Usage limit reached for ${"[redacted] ".repeat(4)}http://[redacted]@proxy:8080 ~/x.`,
  );
  for (const secret of [...secrets, cli.home]) expect(JSON.stringify(report)).not.toContain(secret);
});
