import assert from "node:assert/strict";
import { VERSION } from "../../../src/core/version.ts";
import { binary } from "../../support/binary.ts";
import { sandbox } from "../../support/sandbox.ts";
import { compileBaseline } from "../programs.ts";
import { ratio, type Row } from "../report.ts";
import { medians, timed } from "../sampling.ts";

export async function* version(): AsyncGenerator<Row> {
  using box = sandbox();
  const running = (path: string, output: string) => async (): Promise<number> => {
    const [ms, { stdout, exitCode }] = await timed(() => Bun.spawnSync([path, "--version"], { env: box.env }));
    assert.deepEqual([stdout.toString(), exitCode], [output, 0]);
    return ms;
  };
  const { ours, empty } = await medians(
    { ours: running(await binary(), `${VERSION}\n`), empty: running(await compileBaseline("empty", box), "") },
    { samples: 201, warmUp: 10 },
  );
  yield { ...ratio("cursorx --version vs an empty compiled program", ours, empty), atMost: 1.7 };
}
