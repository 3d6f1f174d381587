import { expect, test } from "bun:test";
import { dirname, join, relative, sep } from "node:path";

const SOURCE = join(import.meta.dir, "../src");

/** Top to bottom. A folder imports only from the rows below its own. */
const LAYERS = [
  ["main.ts", "index.ts"],
  ["commands"],
  ["repl", "proxy", "pi", "opencode", "setup", "launch", "keeper", "replay"],
  ["control"],
  ["agent", "bridge"],
  ["engine"],
  ["cursor"],
  ["wire"],
  ["core"],
];

const partOf = (path) => relative(SOURCE, path).split(sep)[0];
const depthOf = (part) => LAYERS.findIndex((layer) => layer.includes(part));

/** Reads the text, since Bun's scanner leaves out imports of types. */
function wrongImports(path, text) {
  const from = partOf(path);
  return [...text.matchAll(/\b(?:from |import\(?\s?)"(\.[^"]*\.ts)"/g)]
    .map(([, specifier]) => partOf(join(dirname(path), specifier)))
    .filter((to) => to !== from && (depthOf(from) < 0 || depthOf(to) <= depthOf(from)))
    .map((to) => `${relative(SOURCE, path)} imports ${to}`);
}

test("imports point down, and no front end imports another", async () => {
  const paths = [...new Bun.Glob("**/*.ts").scanSync({ cwd: SOURCE, absolute: true })];
  const faults = await Promise.all(paths.map(async (path) => wrongImports(path, await Bun.file(path).text())));

  expect(paths).toContain(join(SOURCE, "bridge/bridge.ts"));
  expect(faults.flat()).toEqual([]);
});

test("the check notices an import that points up or sideways", () => {
  const text = 'import type { A } from "../pi/a.ts"; await import("../commands/b.ts"); export * from "../core/c.ts";';

  expect(wrongImports(join(SOURCE, "proxy/x.ts"), text)).toEqual([
    "proxy/x.ts imports pi",
    "proxy/x.ts imports commands",
  ]);
});
