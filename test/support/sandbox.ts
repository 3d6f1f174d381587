import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** A throw-away home and workspace, with an environment that knows nothing of the real ones. */
export interface Sandbox extends Disposable {
  root: string;
  home: string;
  workspace: string;
  env: Record<string, string>;
}

export function sandbox(): Sandbox {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "cursorx-test-")));
  const [home, workspace, temp] = [join(root, "home"), join(root, "workspace"), join(root, "tmp")];
  for (const folder of [home, workspace, temp]) mkdirSync(folder);
  return {
    root,
    home,
    workspace,
    env: { HOME: home, TMPDIR: temp, PATH: "/usr/bin:/bin", LANG: "C.UTF-8" },
    [Symbol.dispose]: () => rmSync(root, { recursive: true, force: true, maxRetries: 3 }),
  };
}
