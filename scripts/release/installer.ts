import { join } from "node:path";
import { ROOT } from "../compile.ts";

/** The text of `install.sh` for a release that is published at `url`, from which it then installs by default. */
export async function installerFor(url = ""): Promise<string> {
  const script = await Bun.file(join(ROOT, "scripts/install.sh")).text();
  return script.replace(/^published_at=''$/m, () => `published_at='${url.replaceAll("'", "'\\''")}'`);
}
