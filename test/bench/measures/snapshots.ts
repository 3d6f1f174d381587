import assert from "node:assert/strict";
import { lstatSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Snapshot } from "../../../src/workspace/snapshot.ts";
import { SnapshotStore } from "../../../src/workspace/store.ts";
import { Project } from "../../workspace/project.ts";
import { pairedRatio, ratio, type Row, size } from "../report.ts";
import { interleave, QUICK, timed } from "../sampling.ts";

const FILES = QUICK ? 500 : 50_000;
const FILES_IN_A_FOLDER = 25;
const PLAN = { samples: 9, warmUp: 1, settle: () => Bun.gc(true) };

export async function* snapshots(): AsyncGenerator<Row> {
  using project = new Project();
  for (let file = 0; file < FILES; file++) {
    const folder = Math.floor(file / FILES_IN_A_FOLDER);
    project.save(`package-${folder % 40}/module-${folder}/file-${file}.ts`, `export const n = ${file};\n`.repeat(170));
  }
  project.git("config", "--global", "gc.auto", "0");
  project.commit();
  project.git("repack", "-adq", "--window=0");
  const { workspace, box } = project;

  const status = async (): Promise<number> => {
    const [ms, output] = await timed(() => project.git("status", "--porcelain"));
    assert.equal(output, "");
    return ms;
  };
  let largestStore = 0;
  const first = async (): Promise<number> => {
    rmSync(project.stores, { recursive: true, force: true });
    const [ms, turn] = await timed(() => project.session().begin());
    assert.equal(turn.recording.recorder.fault, undefined);
    largestStore = Math.max(largestStore, sizeOfFiles(project.stores));
    await turn.end();
    return ms;
  };
  const firstTimes = await interleave({ first, status }, PLAN);

  const store = SnapshotStore.of(box.env, workspace);
  await using _open = await store.open();
  const seen: string[] = [];
  const snapshot = new Snapshot(store, workspace, { onSighting: ({ path }) => void seen.push(path) });
  await snapshot.take();
  project.save(".git/info/exclude", "changed\n");
  const later = async (): Promise<number> => {
    project.save("changed", crypto.randomUUID());
    const [ms] = await timed(() => snapshot.scan());
    assert.deepEqual(seen.splice(0), ["changed"]);
    return ms;
  };
  const laterTimes = await interleave({ later, status }, PLAN);

  yield {
    ...pairedRatio("A turn's first snapshot vs `git status`", firstTimes.first, firstTimes.status),
    atMost: 3,
  };
  yield { ...pairedRatio("A later snapshot vs `git status`", laterTimes.later, laterTimes.status), atMost: 3 };
  const projectSize = sizeOfFiles(workspace) - sizeOfFiles(project.at(".git"));
  const share = ratio("Disk space vs the project", largestStore, projectSize, size);
  yield { ...share, figure: 100 * share.figure, unit: "%", atMost: 5 };
}

function sizeOfFiles(folder: string): number {
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
  return names.reduce((sum, name) => sum + lstatSync(join(folder, name)).size, 0);
}
