/** Builds everything that a release publishes. See "Cut a release" in CONTRIBUTING.md. */
import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { version } from "../package.json";
import { ROOT } from "./compile.ts";
import { buildArchive } from "./release/archive.ts";
import { INSTALLERS, installerText } from "./release/installer.ts";
import { type Platform, PLATFORMS } from "./release/platforms.ts";

const FOLDER = join(ROOT, "dist", "release");

try {
  await release();
} catch (error) {
  console.error(error instanceof Bun.$.ShellError ? `${error.stderr.toString()}${error.message}` : String(error));
  process.exitCode = 1;
}

async function release(): Promise<void> {
  const { values, positionals } = parseArgs({
    options: { tag: { type: "string" }, url: { type: "string" } },
    allowPositionals: true,
  });
  const platforms = positionals.length > 0 ? positionals.map(platformNamed) : PLATFORMS;
  if (values.tag !== undefined && values.tag !== `v${version}`) {
    throw new Error(`The tag is ${values.tag}, but package.json makes this v${version}.`);
  }
  if (values.url !== undefined && !/^https?:\/\//.test(values.url)) throw new Error("--url must be an http(s) URL.");

  await rm(FOLDER, { recursive: true, force: true });
  await mkdir(FOLDER, { recursive: true });
  for (const platform of platforms) {
    console.log(`Building ${platform.name}`);
    await buildArchive(platform, FOLDER);
  }
  await Bun.$`${process.execPath} pm pack --destination ${FOLDER}`.cwd(ROOT).quiet();
  for (const name of INSTALLERS) await Bun.write(join(FOLDER, name), await installerText(name, values.url));
  // Written last, so that the installer refuses a release whose build failed.
  await Bun.write(join(FOLDER, "SHA256SUMS"), await checksums());
  console.log(`Wrote cursorx ${version} to dist/release`);
}

function platformNamed(name: string): Platform {
  const platform = PLATFORMS.find((each) => each.name === name);
  if (platform) return platform;
  throw new Error(`Unknown platform ${name}. Choose from ${PLATFORMS.map((each) => each.name).join(", ")}.`);
}

/** In the format of `sha256sum`. */
async function checksums(): Promise<string> {
  let lines = "";
  for (const name of (await readdir(FOLDER)).sort()) {
    lines += `${Bun.SHA256.hash(await Bun.file(join(FOLDER, name)).bytes(), "hex")}  ${name}\n`;
  }
  return lines;
}
