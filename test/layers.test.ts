import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";

const SOURCE = join(import.meta.dir, "../src");

/** Top to bottom. A folder imports only from the rows below its own. */
const LAYERS = [
  ["main.ts", "index.ts"],
  ["commands"],
  ["repl", "proxy", "pi", "opencode", "launch", "mcp", "acp", "setup"],
  ["tasks", "keeper", "replay"],
  ["control", "terminal"],
  ["agent", "bridge"],
  ["engine", "workspace"],
  ["cursor"],
  ["wire"],
  ["core"],
];

const FILES = [...new Bun.Glob("**/*.ts").scanSync({ cwd: SOURCE, absolute: true })].map((path) => ({
  path,
  text: readFileSync(path, "utf8"),
}));

const partOf = (path) => relative(SOURCE, path).split(sep)[0];
const depthOf = (part) => LAYERS.findIndex((layer) => layer.includes(part));

/** Reads the text, since Bun's scanner leaves out imports of types. */
function importsIn(path, text) {
  return [...text.matchAll(/\b(?:from |import\(?\s?)"(\.[^"]*\.ts)"/g)].map(([, file]) => join(dirname(path), file));
}

function wrongImports(path, text) {
  const from = partOf(path);
  return importsIn(path, text)
    .map(partOf)
    .filter((to) => to !== from && (depthOf(from) < 0 || depthOf(to) <= depthOf(from)))
    .map((to) => `${relative(SOURCE, path)} imports ${to}`);
}

test("imports point down, and no front end imports another", () => {
  expect(FILES.map(({ path }) => path)).toContain(join(SOURCE, "bridge/bridge.ts"));
  expect(FILES.flatMap(({ path, text }) => wrongImports(path, text))).toEqual([]);
});

test("no files import each other in a circle, not even for a type", () => {
  const imports = new Map(FILES.map(({ path, text }) => [path, importsIn(path, text)]));
  const acyclic = new Set();
  const circleFrom = (path, trail) => {
    if (trail.includes(path)) return [...trail.slice(trail.indexOf(path)), path].map((file) => relative(SOURCE, file));
    for (const next of acyclic.has(path) ? [] : (imports.get(path) ?? [])) {
      const circle = circleFrom(next, [...trail, path]);
      if (circle) return circle;
    }
    acyclic.add(path);
  };

  expect(FILES.flatMap(({ path }) => circleFrom(path, []) ?? []).slice(0, 10)).toEqual([]);
});

test("what the library runs on Node uses Bun only behind its seam", () => {
  const portable = FILES.filter(({ path }) =>
    ["agent", "engine", "workspace", "cursor", "wire", "core"].includes(partOf(path)),
  );
  const bound = portable.filter(({ path, text }) => !path.endsWith(".d.ts") && /\bBun\.\w+[.(]|from "bun/.test(text));

  expect(bound.map(({ path }) => relative(SOURCE, path))).toEqual([join("wire", "runtime-bun.ts")]);
});

test("the check notices an import that points up or sideways", () => {
  const text = 'import type { A } from "../pi/a.ts"; await import("../commands/b.ts"); export * from "../core/c.ts";';

  expect(wrongImports(join(SOURCE, "proxy/x.ts"), text)).toEqual([
    "proxy/x.ts imports pi",
    "proxy/x.ts imports commands",
  ]);
});
