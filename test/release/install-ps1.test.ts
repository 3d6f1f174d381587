/** The Windows installer, under PowerShell on this machine, with a script in place of the executable. */
import { expect, test } from "bun:test";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { installerText } from "../../scripts/release/installer.ts";
import { machine, releaseFaults, serve } from "../scripts/fake-release.ts";
import { execute } from "../support/binary.ts";
import { program } from "../support/programs.ts";

const pwsh = await program("pwsh");
const SCRIPT = join(import.meta.dir, "../../scripts/install.ps1");
const QUIET = { POWERSHELL_TELEMETRY_OPTOUT: "1", POWERSHELL_UPDATECHECK: "Off", NO_COLOR: "1" };

async function powershell(box, args, variables = {}) {
  const env = { ...box.env, ...QUIET, ...variables };
  const { stdout, stderr, exitCode } = await execute([pwsh, "-NoProfile", ...args], { env, cwd: box.workspace });
  // PowerShell folds an error behind a margin.
  return { stdout, stderr: stderr.replace(/\s*\n\s*\| /g, " "), exitCode };
}
const install = (box, variables) => powershell(box, ["-File", SCRIPT, box.release], variables);

test("installs from a folder, and upgrades, even with checksums saved on Windows", async () => {
  using box = machine();
  await box.publish("echo old");
  expect((await install(box)).stdout).toContain(`Installed cursorx old at ${box.bin}/cursorx.exe\nAdd ${box.bin} to`);
  await box.publish("echo new");
  const sums = Bun.file(join(box.release, "SHA256SUMS"));
  await sums.write((await sums.text()).replaceAll("  ", " *").replaceAll("\n", "\r\n"));

  const { stdout } = await install(box, { PATH: `${box.env.PATH}:${box.bin}` });

  expect([readdirSync(box.bin), await box.installed()]).toEqual([["cursorx.exe"], "new"]);
  expect(stdout).not.toContain("to your PATH");
});

test("finds the release beside itself, and installs into a relative folder with brackets in its name", async () => {
  using box = machine();
  await box.publish();
  writeFileSync(join(box.release, "install.ps1"), await installerText("install.ps1"));

  await powershell(box, ["-File", join(box.release, "install.ps1")], { CURSORX_INSTALL_DIR: "my [tools]" });

  expect(await box.installed(join(box.workspace, "my [tools]"))).toBe("windows-x64");
});

test("a published copy that is piped in downloads its release", async () => {
  using box = machine();
  await using server = serve(box.release);
  await box.publish();
  writeFileSync(join(box.release, "install.ps1"), await installerText("install.ps1", `${server.url}it's/$&/`));

  await powershell(box, ["-Command", `irm ${server.url}install.ps1 | iex`]);

  expect(await box.installed()).toBe("windows-x64");
});

test("asks for the release when it knows of none", async () => {
  using box = machine();

  expect(await powershell(box, ["-File", SCRIPT])).toMatchObject({
    stderr: expect.stringContaining("name the release's folder or URL"),
    exitCode: 1,
  });
});

const FAULTS = releaseFaults("cursorx-windows-x64.zip");

test.each(Object.keys(FAULTS))("a failure leaves the installed program and nothing else: %s", async (complaint) => {
  using box = machine();
  await box.publish("echo old");
  await box.install([box.release], { CURSORX_PLATFORM: "windows-x64" });
  await box.publish("echo new");
  await FAULTS[complaint](box);

  expect(await install(box)).toMatchObject({ stderr: expect.stringContaining(complaint), exitCode: 1 });
  expect([readdirSync(box.bin), await box.installed()]).toEqual([["cursorx.exe"], "old"]);
});
