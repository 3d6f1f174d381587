import { cp, mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { compile, ROOT } from "../compile.ts";
import { writeNotices } from "./notices.ts";
import { archiveName, executableName, type Platform } from "./platforms.ts";

/** Writes the platform's archive into `folder`. It unpacks to one folder, with the executable and the licences. */
export async function buildArchive(platform: Platform, folder: string): Promise<void> {
  await using scratch = await mkdtempDisposable(join(tmpdir(), "cursorx-release-"));
  const top = `cursorx-${platform.name}`;
  const runtime = await fetchRuntime(platform, join(scratch.path, "runtime"));
  await compile(join(scratch.path, top, executableName("cursorx", platform)), [
    `--target=bun-${platform.name}`,
    `--compile-executable-path=${runtime}`,
  ]);
  await writeNotices(join(scratch.path, top));

  const archive = join(folder, archiveName(platform));
  if (platform.os === "win32") {
    await Bun.$`zip -qrX ${archive} ${top}`.cwd(scratch.path);
  } else {
    const tar = await Bun.$`tar --owner=0 --group=0 -cf - ${top}`.cwd(scratch.path).arrayBuffer();
    // Several times as fast as tar's own gzip.
    await Bun.write(archive, Bun.gzipSync(tar, { library: "libdeflate" }));
  }
}

/** Installs from our lock file as that platform would, so its Bun has the pinned version and the pinned hash. */
export async function fetchRuntime(platform: Platform, folder: string): Promise<string> {
  const { name, os, cpu, libc = "*" } = platform;
  for (const file of ["package.json", "bun.lock"]) await cp(join(ROOT, file), join(folder, file));
  const flags = [
    "--frozen-lockfile",
    "--ignore-scripts",
    "--linker=hoisted",
    `--os=${os}`,
    `--cpu=${cpu}`,
    `--libc=${libc}`,
  ];
  await Bun.$`${process.execPath} install ${flags}`.cwd(folder).quiet();
  const runtime = `@oven/bun-${name.replace("arm64", "aarch64")}`;
  return join(folder, "node_modules", runtime, "bin", executableName("bun", platform));
}
