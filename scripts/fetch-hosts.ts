/** Installs the pinned hosts that `test/hosts` drives, each in a folder of its own. */
import { join } from "node:path";
import { HOSTS, hostFolder } from "../test/support/pinned-hosts.ts";

for (const [name, { spec }] of Object.entries(HOSTS)) {
  const folder = hostFolder(name);
  const stamp = Bun.file(join(folder, "installed"));
  if ((await stamp.exists()) && (await stamp.text()) === spec) continue;

  console.error(`Fetching ${spec}`);
  await Bun.write(join(folder, "package.json"), "{}");
  await Bun.$`${process.execPath} add --exact --ignore-scripts ${spec}`.cwd(folder).quiet();
  await stamp.write(spec);
}
