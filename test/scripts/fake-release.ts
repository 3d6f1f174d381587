import { chmodSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";
import { archiveName, executableName, PLATFORMS } from "../../scripts/release/platforms.ts";
import { execute } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";

const SCRIPT = join(ROOT, "scripts/install.sh");
const GLIBC = "ldd (GNU libc) 2.36";
export const MUSL = "musl libc (x86_64)";

export function writeProgram(path: string, body: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${body}\n`);
  chmodSync(path, 0o755);
}

/** A machine that describes itself as told, and a release folder whose programs only print their platform. */
export function machine({ system = "Linux", cpu = "x86_64", ldd = GLIBC, appleSilicon = 0 } = {}) {
  const box = sandbox();
  const [fakes, release] = [join(box.root, "fakes"), join(box.root, "it's a release")];
  writeProgram(join(fakes, "uname"), `case $1 in -s) echo ${system} ;; -m) echo ${cpu} ;; esac`);
  writeProgram(join(fakes, "ldd"), ldd === MUSL ? `echo '${ldd}' >&2; exit 1` : `echo '${ldd}'`);
  writeProgram(join(fakes, "sysctl"), `echo ${appleSilicon}`);
  mkdirSync(release);
  const env = { ...box.env, PATH: `${fakes}:${box.env.PATH}` };
  const bin = join(box.home, ".local/bin");

  const list = async () => {
    const archives = readdirSync(release).filter((name) => name.startsWith("cursorx-"));
    const line = async (name: string) =>
      `${Bun.SHA256.hash(await Bun.file(join(release, name)).bytes(), "hex")}  ${name}\n`;
    writeFileSync(join(release, "SHA256SUMS"), (await Promise.all(archives.map(line))).join(""));
  };
  const publish = async (body = 'echo "$platform"') => {
    for (const platform of PLATFORMS) {
      if (platform.os === "win32" && !Bun.which("zip")) continue;
      const top = `cursorx-${platform.name}`;
      writeProgram(join(box.root, top, executableName("cursorx", platform)), `platform=${platform.name}\n${body}`);
      const packer = platform.os === "win32" ? ["zip", "-qr"] : ["tar", "-czf"];
      await Bun.$`${packer} ${join(release, archiveName(platform))} ${top}`.cwd(box.root);
    }
    await list();
  };
  return {
    ...box,
    env,
    fakes,
    release,
    bin,
    list,
    publish,
    install: (args = [release], extra = {}) =>
      execute(["sh", SCRIPT, ...args], { env: { ...env, ...extra }, cwd: box.workspace }),
    installed: async (folder = bin) => (await execute([join(folder, readdirSync(folder)[0]!)], box)).stdout.trim(),
  };
}

export const serve = (folder: string) =>
  Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch({ url }) {
      const file = Bun.file(join(folder, basename(url)));
      return (await file.exists()) ? new Response(file) : new Response("No such file", { status: 404 });
    },
  });

/** Ways to damage a published release, each under what an installer must say to it. */
export const releaseFaults = (archive: string): Record<string, (box: ReturnType<typeof machine>) => unknown> => ({
  [`the checksum of ${archive} is`]: async ({ release, publish }) => {
    const sums = await Bun.file(join(release, "SHA256SUMS")).text();
    await publish("echo altered");
    writeFileSync(join(release, "SHA256SUMS"), sums);
  },
  [`lists no ${archive}`]: ({ release }) => writeFileSync(join(release, "SHA256SUMS"), ""),
  "/SHA256SUMS.": ({ release }) => rmSync(join(release, "SHA256SUMS")),
  [`/${archive}.`]: ({ release }) => rmSync(join(release, archive)),
  "cannot unpack": ({ release, list }) => Bun.write(join(release, archive), "not an archive").then(list),
  "does not run here": ({ publish }) => publish("exit 1"),
});
