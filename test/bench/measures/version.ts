import assert from "node:assert/strict";
import { VERSION } from "../../../src/core/version.ts";
import { binary } from "../../support/binary.ts";
import { sandbox } from "../../support/sandbox.ts";
import { compileBaseline } from "../programs.ts";
import { pairedRatio, type Row } from "../report.ts";
import { interleave, timed } from "../sampling.ts";

export async function* version(): AsyncGenerator<Row> {
  using box = sandbox();
  const running = (path: string, output: string) => async (): Promise<number> => {
    const [ms, { stdout, exitCode }] = await timed(() => Bun.spawnSync([path, "--version"], { env: box.env }));
    assert.deepEqual([stdout.toString(), exitCode], [output, 0]);
    return ms;
  };
  const { ours, empty } = await interleave(
    { ours: running(await binary(), `${VERSION}\n`), empty: running(await compileBaseline("empty"), "") },
    { samples: 201, warmUp: 10 },
  );
  yield { ...pairedRatio("`--version` vs an empty program", ours, empty), atMost: 1.7 };
}
