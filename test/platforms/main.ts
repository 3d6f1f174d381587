/** Builds the archives that can be run on Linux x64, and gives each the smoke test. Name builds to run only those. */
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { $ } from "bun";
import { ROOT } from "../../scripts/compile.ts";
import { buildArchive, fetchRuntime } from "../../scripts/release/archive.ts";
import { archiveName, executableName, type Platform, PLATFORMS } from "../../scripts/release/platforms.ts";
import { bundleStandIn } from "../support/stand-in/bundle.ts";

const FOLDER = join(ROOT, "dist", "platforms");

/** The argv that starts the Bun which runs the test. */
const RUNNERS: Record<string, (platform: Platform) => Promise<string[]>> = {
  "linux-x64": async () => [process.execPath],
  "linux-arm64": async () => ["sh", "test/platforms/qemu.sh", process.execPath],
  "windows-x64": async (platform) => [
    "sh",
    "test/platforms/wine.sh",
    await fetchRuntime(platform, join(FOLDER, "bun")),
  ],
};

await rm(FOLDER, { recursive: true, force: true });
await mkdir(FOLDER, { recursive: true });
const names = process.argv.slice(2);
for (const name of names.length > 0 ? names : Object.keys(RUNNERS)) {
  const [platform, runner] = [PLATFORMS.find((each) => each.name === name), RUNNERS[name]];
  if (!platform || !runner) throw new Error(`Choose from ${Object.keys(RUNNERS).join(", ")}, not ${name}.`);
  console.log(`\n${name}`);
  await buildArchive(platform, FOLDER);
  await $`${platform.os === "win32" ? ["unzip", "-q"] : ["tar", "-xzf"]} ${archiveName(platform)}`.cwd(FOLDER);

  const executable = join(FOLDER, `cursorx-${name}`, executableName("cursorx", platform));
  const drive = platform.os === "win32" ? "Z:" : "";
  // Bundled here, since under Wine Bun cannot list a tree of sources.
  const env = { ...process.env, CURSORX_EXECUTABLE: drive + executable, STAND_IN_BUNDLE: drive + bundleStandIn() };
  const smoke = [...(await runner(platform)), "test", "--timeout", "120000", "./test/platforms/smoke.test.ts"];
  if ((await $`${smoke}`.cwd(ROOT).env(env).nothrow()).exitCode !== 0) process.exitCode = 1;
}
