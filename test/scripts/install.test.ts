import { describe, expect, test } from "bun:test";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { installerText } from "../../scripts/release/installer.ts";
import { execute } from "../support/binary.ts";
import { searchPath } from "../support/search-path.ts";
import { machine, MUSL, releaseFaults, serve, writeProgram } from "./fake-release.ts";

const ARCHIVE = "cursorx-linux-x64.tar.gz";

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
    await Bun.write(join(box.release, "install.sh"), await installerText("install.sh"));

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

      await execute(["sh"], { env, stdin: await installerText("install.sh", `${server.url}it's/$&/`) });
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

test("on macOS, the quarantine mark goes after the checksum and before the program is tried", async () => {
  using box = machine({ system: "Darwin" });
  const mark = join(box.root, "mark");
  writeFileSync(mark, "");
  writeProgram(join(box.fakes, "xattr"), `[ "$1 $2" = "-d com.apple.quarantine" ] && [ -x "$3" ] && rm ${mark}`);
  await box.publish(`[ ! -e ${mark} ] && echo runs`);
  const sums = await Bun.file(join(box.release, "SHA256SUMS")).text();

  writeFileSync(join(box.release, "SHA256SUMS"), sums.replace(/^./gm, "x"));
  expect([(await box.install()).exitCode, await Bun.file(mark).exists()]).toEqual([1, true]);

  await box.list();
  await box.install();
  expect(await box.installed()).toBe("runs");
});

const FAULTS = {
  ...releaseFaults(ARCHIVE),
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
