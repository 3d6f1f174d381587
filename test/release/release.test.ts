import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { dependencies, version } from "../../package.json";
import { INSTALLERS } from "../../scripts/release/installer.ts";
import { archiveName, executableName, PLATFORMS } from "../../scripts/release/platforms.ts";
import { hostFilePath, readInstallation } from "../../src/setup/host-files.ts";
import { execute } from "../support/binary.ts";
import { ShimClient, ShimSession } from "../support/pi-shim-client.ts";
import { plantBunConfig } from "../support/planted-config.ts";
import { sandbox } from "../support/sandbox.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { freshClone, pathWith, succeed } from "./checkout.ts";
import { signatureFaults } from "./mac-signature.ts";

const URL = "https://downloads.example/cursorx";
const PACKAGE = `cursorx-${version}.tgz`;
const REVIEW = '{"approved":true,"findings":[]}';
const box = sandbox();
const release = join(box.root, "release");
const gitUrl = `git+file://${box.root}/cursorx.git`;

beforeAll(async () => {
  const clone = await freshClone(box.root);
  await succeed(["npm", "run", "release", "--", "--tag", `v${version}`, "--url", URL], clone);
  await succeed(["mv", "dist/release", release], clone);
  // Nothing that is installed may lean on the checkout that built it.
  rmSync(clone, { recursive: true });
});
afterAll(() => box[Symbol.dispose]());

describe("the release", () => {
  test("holds seven archives, the package and the installers, each with its checksum", async () => {
    const files = [...PLATFORMS.map(archiveName), PACKAGE, ...INSTALLERS].sort();

    expect(PLATFORMS).toHaveLength(7);
    expect(readdirSync(release).sort()).toEqual(["SHA256SUMS", ...files]);
    expect(await succeed(["sha256sum", "-c", "SHA256SUMS"], release)).toBe(files.map((it) => `${it}: OK\n`).join(""));
    for (const name of INSTALLERS)
      expect(await Bun.file(join(release, name)).text()).toContain(`published_at='${URL}'`);
    for (const platform of PLATFORMS) expect(Bun.file(join(release, archiveName(platform))).size).toBeLessThan(50e6);
  });

  test.each(PLATFORMS)("has an executable for $name, with the licences", async (platform) => {
    using scratch = sandbox();
    const unpack = platform.os === "win32" ? ["unzip", "-q"] : ["tar", "-xzf"];
    await succeed([...unpack, join(release, archiveName(platform))], scratch.workspace);
    const file = (name) => Bun.file(join(scratch.workspace, `cursorx-${platform.name}`, name));
    const notices = await file("THIRD-PARTY-NOTICES.md").text();

    expect(await platformOf(file(executableName("cursorx", platform)))).toBe(platform.name);
    expect(await file("LICENSE").text()).toContain("MIT License");
    expect(await file("licenses/LGPL-2.1.txt").text()).toContain("GNU LESSER GENERAL PUBLIC LICENSE");
    expect(notices).toContain("## JavaScriptCore");
    for (const name of Object.keys(dependencies)) {
      expect(notices).toMatch(RegExp(`^# ${name} .*\n\n.*(MIT|Apache License)`, "m"));
    }
    expect(notices).toMatch(/^# fast-uri /m);
  });

  test.each(["darwin-x64", "darwin-arm64"])("signs every page of %s, so that a changed byte shows", async (name) => {
    const { stdout } = await Bun.$`tar -xzOf cursorx-${name}.tar.gz cursorx-${name}/cursorx`.cwd(release).quiet();
    expect(signatureFaults(stdout)).toEqual([]);
    expect(signatureFaults(Buffer.concat([stdout, Buffer.of(0)]))).toEqual(["the signature does not end the file"]);

    stdout[stdout.length >> 1] ^= 1;
    expect(signatureFaults(stdout)).toEqual([expect.stringMatching(/^page \d+ does not match$/)]);
  });

  test.each([
    [["--tag", "v0.0.0"], `package.json makes this v${version}`],
    [["linux-riscv64"], "Unknown platform linux-riscv64"],
    [["--url", "downloads"], "must be an http(s) URL"],
  ])("is refused with %j", async (args, complaint) => {
    const outcome = await execute([process.execPath, join(import.meta.dir, "../../scripts/release.ts"), ...args], box);

    expect(outcome).toMatchObject({ stderr: expect.stringContaining(complaint), exitCode: 1 });
  });
});

/** Reads the header of an ELF, Mach-O or PE file. */
async function platformOf(file) {
  const head = Buffer.from(await file.slice(0, 4096).bytes());
  if (head.toString("latin1", 0, 4) === "\x7fELF") {
    const cpu = { 0x3e: "x64", 0xb7: "arm64" }[head.readUInt16LE(18)];
    return `linux-${cpu}${head.includes("/ld-musl-") ? "-musl" : ""}`;
  }
  if (head.readUInt32LE(0) === 0xfeedfacf) {
    return `darwin-${{ 0x1000007: "x64", 0x100000c: "arm64" }[head.readUInt32LE(4)]}`;
  }
  const pe = head.readUInt32LE(0x3c);
  return head.toString("latin1", pe, pe + 4) === "PE\0\0" && `windows-${{ 0x8664: "x64" }[head.readUInt16LE(pe + 4)]}`;
}

const npmGlobal = (prefix) => ["npm", "install", "--global", "--prefix", prefix, "--no-audit", "--no-fund"];
const ROUTES = [
  { route: "the archive", tools: [], install: () => ["sh", join(release, "install.sh"), release] },
  { route: "the package, by Bun", tools: ["bun"], install: () => ["bun", "add", "--global", join(release, PACKAGE)] },
  { route: "a git URL, by Bun", tools: ["bun"], install: () => ["bun", "add", "--global", gitUrl] },
  {
    route: "the package, by npm",
    tools: ["bun", "node", "npm"],
    install: (prefix) => [...npmGlobal(prefix), join(release, PACKAGE)],
  },
  {
    route: "a git URL, by npm",
    tools: ["bun", "node", "npm"],
    install: (prefix) => [...npmGlobal(prefix), "--install-links", gitUrl],
  },
];

test.each(ROUTES)("cursorx from $route completes a turn, by itself and as Pi starts it", async ({ tools, install }) => {
  await using cli = standIn();
  const prefix = join(cli.root, "installed here");
  const bin = join(prefix, "bin");
  const PATH = `${bin}:${pathWith(cli.root, ...tools)}`;
  const destinations = { CURSORX_INSTALL_DIR: bin, BUN_INSTALL_BIN: bin, BUN_INSTALL_GLOBAL_DIR: prefix };
  await succeed(install(prefix), cli.root, { ...process.env, ...destinations, PATH });
  const hasRun = plantBunConfig(cli.workspace);
  const cursorx = (...args) => succeed(["cursorx", ...args], cli.workspace, { ...cli.env, PATH });

  expect(await cursorx("--version")).toBe(`${version}\n`);
  expect(await cursorx("repl", "-p", "hello")).toBe("You said: hello\n");

  await cursorx("install", "pi", "opencode");
  const { command } = await readInstallation(hostFilePath("pi", cli.env));
  // A host that was started from the desktop has neither cursorx nor Bun on its PATH.
  await using shim = new ShimClient([...command, "pi-shim"], cli.env, cli.workspace);
  expect(command.filter((word) => word.startsWith(prefix))).toHaveLength(1);
  expect((await new ShimSession(shim).prompt("hello from Pi")).text).toContain("You said: hello from Pi");
  for (const host of ["pi", "opencode"]) expect(await import(hostFilePath(host, cli.env))).toHaveProperty("default");
  expect(hasRun()).toBe(false);
});

test("the two example scripts run from an installed package", async () => {
  await using cli = standIn({ model: (turn) => turn.say(turn.prompt.includes("Review") ? REVIEW : "Add a") });
  const [bin, modules] = [join(cli.root, "bin"), join(cli.root, "global")];
  const PATH = `${bin}:${pathWith(cli.root, "bun")}`;
  const destinations = { BUN_INSTALL_BIN: bin, BUN_INSTALL_GLOBAL_DIR: modules };
  await succeed(["bun", "add", "--global", join(release, PACKAGE)], cli.root, {
    ...process.env,
    ...destinations,
    PATH,
  });
  const script = `
    git init -q -b main; git config user.name test; git config user.email test@localhost
    git commit -q --allow-empty -m Start; git checkout -qb change
    install -m 755 "$EXAMPLES/commit-hook.sh" .git/hooks/prepare-commit-msg
    echo new > a; git add a; GIT_EDITOR=true git commit -q; git log -1 --format=%s
    sh "$EXAMPLES/ci-review.sh" main`;
  const env = { ...cli.env, PATH, EXAMPLES: join(modules, "node_modules/cursorx/examples") };

  expect(await succeed(["sh", "-ec", script], cli.workspace, env)).toBe(`Add a\n${REVIEW}\n`);
});

const PROGRAM = `import { CursorAgent, type PromptResult } from "cursorx";
await using agent = new CursorAgent({ approve: "none" });
const result: PromptResult = await agent.prompt("hello");
console.log(result.text);
`;
const MISUSE = `import { CursorAgent } from "cursorx";
const agent = new CursorAgent({ approve: "sometimes" });
export const length: number = (await agent.prompt("hello")).text;
`;

test("the library imports from the package, and its types catch a misuse", async () => {
  await using cli = standIn();
  const project = join(cli.root, "project");
  const compilerOptions = { strict: true, target: "esnext", module: "nodenext", noEmit: true, skipLibCheck: true };
  mkdirSync(project);
  await Bun.write(join(project, "package.json"), '{ "type": "module" }');
  await Bun.write(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  await Bun.write(join(project, "program.ts"), PROGRAM);
  await succeed([process.execPath, "add", join(release, PACKAGE)], project);
  const check = () => execute([process.execPath, "check"], { env: cli.env, cwd: project });

  expect(await succeed([process.execPath, "program.ts"], project, cli.env)).toBe("You said: hello\n");
  expect(await check()).toMatchObject({ exitCode: 0 });

  await Bun.write(join(project, "misuse.ts"), MISUSE);
  const { stdout, exitCode } = await check();
  expect(stdout.match(/^\S+(?=: error)/gm)).toEqual(["misuse.ts(2,33)", "misuse.ts(3,14)"]);
  expect(exitCode).toBe(1);
});
