import { describe, expect, test } from "bun:test";
import { chmodSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";
import { installerFor } from "../../scripts/release/installer.ts";
import { archiveName, executableName, PLATFORMS } from "../../scripts/release/platforms.ts";
import { execute } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";
import { searchPath } from "../support/search-path.ts";

const SCRIPT = join(ROOT, "scripts/install.sh");
const ARCHIVE = "cursorx-linux-x64.tar.gz";
const GLIBC = "ldd (GNU libc) 2.36";
const MUSL = "musl libc (x86_64)";

function writeProgram(path, body) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${body}\n`);
  chmodSync(path, 0o755);
}

/** A machine that describes itself as told, and a release folder whose programs only print their platform. */
function machine({ system = "Linux", cpu = "x86_64", ldd = GLIBC, appleSilicon = 0 } = {}) {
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
    const line = async (name) => `${Bun.SHA256.hash(await Bun.file(join(release, name)).bytes(), "hex")}  ${name}\n`;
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
    installed: async (folder = bin) => (await execute([join(folder, readdirSync(folder)[0])], box)).stdout.trim(),
  };
}

const serve = (folder) =>
  Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch({ url }) {
      const file = Bun.file(join(folder, basename(url)));
      return (await file.exists()) ? new Response(file) : new Response("No such file", { status: 404 });
    },
  });

describe("picks the archive", () => {
  const picks = async (name, description, program) => {
    using box = machine(description);
    await box.publish();

    const outcome = await box.install();

    expect(outcome).toMatchObject({ stdout: expect.stringContaining(`Installed cursorx ${name} at`), exitCode: 0 });
    expect([readdirSync(box.bin), await box.installed()]).toEqual([[program], name]);
  };

  test.each([
    ["linux-x64", {}],
    ["linux-arm64", { cpu: "aarch64" }],
    ["linux-x64-musl", { ldd: MUSL }],
    ["linux-arm64-musl", { cpu: "aarch64", ldd: MUSL }],
    ["darwin-x64", { system: "Darwin" }],
    ["darwin-arm64", { system: "Darwin", cpu: "arm64", appleSilicon: 1 }],
    ["darwin-arm64", { system: "Darwin", cpu: "x86_64", appleSilicon: 1 }],
  ])("%s for %j", (name, description) => picks(name, description, "cursorx"));

  test.if(Boolean(Bun.which("zip") && Bun.which("unzip")))("windows-x64 in Git Bash", () =>
    picks("windows-x64", { system: "MINGW64_NT-10.0" }, "cursorx.exe"),
  );

  test("that CURSORX_PLATFORM names", async () => {
    using box = machine();
    await box.publish();

    await box.install([box.release], { CURSORX_PLATFORM: "linux-x64-musl" });

    expect(await box.installed()).toBe("linux-x64-musl");
  });

  test.each([
    [{ cpu: "riscv64" }, "no build for the processor riscv64"],
    [{ system: "FreeBSD" }, "no build for the system FreeBSD"],
  ])("or says that there is none for %j", async (description, complaint) => {
    using box = machine(description);

    expect(await box.install()).toMatchObject({ stderr: expect.stringContaining(complaint), exitCode: 1 });
    expect(readdirSync(box.home)).toEqual([]);
  });
});

describe("finds the release", () => {
  test("in CURSORX_RELEASE, and installs into a relative CURSORX_INSTALL_DIR", async () => {
    using box = machine();
    await box.publish();

    const { stdout } = await box.install([], { CURSORX_RELEASE: box.release, CURSORX_INSTALL_DIR: "my tools" });

    expect(await box.installed(join(box.workspace, "my tools"))).toBe("linux-x64");
    expect(stdout).toContain(`Add ${box.workspace}/my tools to your PATH.`);
  });

  test("beside the script", async () => {
    using box = machine();
    await box.publish();
    await Bun.write(join(box.release, "install.sh"), await installerFor());

    await execute(["sh", join(box.release, "install.sh")], box);

    expect(await box.installed()).toBe("linux-x64");
  });

  for (const [tool, other] of [
    ["curl", "wget"],
    ["wget", "curl"],
  ]) {
    test.if(Boolean(Bun.which(tool)))(`at the URL in a published copy that is piped in, with ${tool}`, async () => {
      using box = machine();
      await using server = serve(box.release);
      await box.publish();
      const env = { ...box.env, PATH: `${box.fakes}:${searchPath(join(box.root, "path"), { [other]: undefined })}` };

      await execute(["sh"], { env, stdin: await installerFor(`${server.url}it's/$&/`) });
      rmSync(join(box.release, ARCHIVE));
      const again = await box.install([server.url.href], env);

      expect(again).toMatchObject({
        stderr: expect.stringContaining(`cannot get ${server.url}${ARCHIVE}`),
        exitCode: 1,
      });
      expect(await box.installed()).toBe("linux-x64");
    });
  }

  test.each([
    [[], "name the release's folder or URL"],
    [["--force"], "unknown option --force"],
    [["a", "b"], "too many arguments"],
  ])("or refuses the arguments %j", async (args, complaint) => {
    using box = machine();

    expect(await box.install(args)).toMatchObject({ stderr: expect.stringContaining(complaint), exitCode: 2 });
  });
});

test("an upgrade replaces the program, even with checksums saved on Windows", async () => {
  using box = machine();
  await box.publish("echo old");
  await box.install();
  await box.publish("echo new");
  const sums = Bun.file(join(box.release, "SHA256SUMS"));
  await sums.write((await sums.text()).replaceAll("  ", " *").replaceAll("\n", "\r\n"));

  const { stdout } = await box.install([box.release], { PATH: `${box.env.PATH}:${box.bin}` });

  expect([readdirSync(box.bin), await box.installed()]).toEqual([["cursorx"], "new"]);
  expect(stdout).not.toContain("to your PATH");
});

const FAULTS = {
  [`the checksum of ${ARCHIVE} is`]: async ({ release, publish }) => {
    const sums = await Bun.file(join(release, "SHA256SUMS")).text();
    await publish("echo altered");
    writeFileSync(join(release, "SHA256SUMS"), sums);
  },
  [`lists no ${ARCHIVE}`]: ({ release }) => writeFileSync(join(release, "SHA256SUMS"), ""),
  "/SHA256SUMS.": ({ release }) => rmSync(join(release, "SHA256SUMS")),
  [`/${ARCHIVE}.`]: ({ release }) => rmSync(join(release, ARCHIVE)),
  "cannot unpack": ({ release, list }) => Bun.write(join(release, ARCHIVE), "not an archive").then(list),
  "does not run here": ({ publish }) => publish("exit 1"),
  "needs sha256sum or shasum": ({ root, env, fakes }) => {
    env.PATH = `${fakes}:${searchPath(join(root, "path"), { sha256sum: undefined, shasum: undefined })}`;
  },
};

test.each(Object.keys(FAULTS))("a failure leaves the installed program and nothing else: %s", async (complaint) => {
  using box = machine();
  await box.publish("echo old");
  await box.install();
  await box.publish("echo new");
  await FAULTS[complaint](box);

  expect(await box.install()).toMatchObject({ stderr: expect.stringContaining(complaint), exitCode: 1 });
  expect([readdirSync(box.bin), await box.installed()]).toEqual([["cursorx"], "old"]);
});
