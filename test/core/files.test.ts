import { expect, spyOn, test } from "bun:test";
import { lstatSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import * as fs from "node:fs/promises";
import { join } from "node:path";
import { readRegularFile, readStrictText, writePrivate } from "../../src/core/files.ts";
import { expandHome, realDirectory } from "../../src/core/folders.ts";
import { sandbox } from "../support/sandbox.ts";

test("a read is whole up to its limit, and refused beyond it, also from a device", async () => {
  using box = sandbox();
  const file = join(box.root, "a");
  writeFileSync(file, "\uFEFFä\r\n");
  expect(await readStrictText(file, 7)).toBe("ä\r\n");
  await expect(readStrictText(file, 6)).rejects.toThrow("it is larger than 6 bytes");
  await expect(readStrictText("/dev/zero", 1024 * 1024)).rejects.toThrow("it is larger than 1 MB");
});

test("a write goes through links to their target, which need not exist yet", async () => {
  using box = sandbox();
  const [link, target] = [join(box.home, "link"), join(box.workspace, "target")];
  symlinkSync("../workspace/middle", link);
  symlinkSync("target", join(box.workspace, "middle"));
  for (const text of ["one", "two"]) {
    await writePrivate(link, text);
    expect([readFileSync(target, "utf8"), lstatSync(link).isSymbolicLink()]).toEqual([text, true]);
  }
  expect(statSync(target).mode & 0o777).toBe(0o600);
});

test("a write waits for a program that has the file open", async () => {
  using box = sandbox();
  const refuse = () => Promise.reject(Object.assign(new Error("in use"), { code: "EPERM" }));
  using rename = spyOn(fs, "rename").mockImplementationOnce(refuse).mockImplementationOnce(refuse);
  await writePrivate(join(box.home, "a"), "new");
  expect([readdirSync(box.home), rename.mock.calls.length]).toEqual([["a"], 3]);
});

test("a directory has one name, and a file is none", () => {
  using box = sandbox();
  symlinkSync(box.workspace, join(box.home, "link"));
  writeFileSync(join(box.home, "file"), "");
  const names = ["link", "link/", "file", "file/a", "gone"].map((name) => realDirectory(`${box.home}/${name}`));
  expect(names).toEqual([box.workspace, box.workspace, undefined, undefined, undefined]);
});

test.each([
  ["~", "linux", "/home/u"],
  ["~/a", "linux", "/home/u/a"],
  ["~other/a", "linux", "~other/a"],
  ["~\\notes.md", "win32", "C:\\Users\\u\\notes.md"],
  ["~/a/b", "win32", "C:\\Users\\u\\a\\b"],
])("%s on %s is %s", (path, platform, expanded) => {
  expect(expandHome(path, { HOME: "/home/u", USERPROFILE: "C:\\Users\\u" }, platform)).toBe(expanded);
});

test.if(process.platform === "linux")("a regular file that states no size is held to the limit too", async () => {
  await expect(readRegularFile("/proc/self/status", 10)).rejects.toThrow("it is larger than 10 bytes");
});

test("a named pipe is read to its end, and refused if nothing opens it to write", async () => {
  using box = sandbox();
  const [fed, idle] = [join(box.root, "fed"), join(box.root, "idle")];
  Bun.spawnSync(["mkfifo", fed, idle]);
  const [text] = await Promise.all([readStrictText(fed, 10), fs.writeFile(fed, "text")]);
  expect(text).toBe("text");
  await expect(readStrictText(idle, 10)).rejects.toThrow("it is a pipe that nothing writes to");
});
