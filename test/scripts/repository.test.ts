import { expect, test } from "bun:test";
import { join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";

test("bun.lock holds no URL, so that it works with any registry", async () => {
  const lock = await Bun.file(join(ROOT, "bun.lock")).text();

  expect(lock).toContain('"valibot@');
  expect(lock).not.toContain("://");
});

test("no file names a package registry's host", async () => {
  const patterns = ["*", "{.ci,.github,docs,examples,scripts,src,test}/**"];
  const files = patterns
    .flatMap((pattern) => [...new Bun.Glob(pattern).scanSync({ cwd: ROOT, dot: true })])
    // Git ignores it, and npm writes it on a plain `npm install`.
    .filter((file) => file !== "package-lock.json");
  const texts = await Promise.all(files.map((file) => Bun.file(join(ROOT, file)).text()));

  expect(files).toContain(".ci/run");
  expect(files.filter((_, index) => /\/\/(registry|npm)\.[\w-]+\./.test(texts[index]))).toEqual([]);
});
