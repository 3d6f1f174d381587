import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";

const transpiler = new Bun.Transpiler({ loader: "ts" });

/** The files and packages that load with `file`, without those that it imports only when needed. */
function listLoaded(file, loaded = new Set()) {
  if (loaded.has(file)) return loaded;
  loaded.add(file);
  if (!file.endsWith(".ts")) return loaded;
  const source = readFileSync(join(ROOT, file), "utf8").replace(/^#!.*/, "");
  for (const { path, kind } of transpiler.scanImports(source)) {
    if (kind === "import-statement") listLoaded(path.startsWith(".") ? join(dirname(file), path) : path, loaded);
  }
  return loaded;
}

test("only the server loads the MCP package, and it leaves the tasks' code to its first call", () => {
  const loaded = new Set();
  for (const file of new Bun.Glob("src/**/*.ts").scanSync(ROOT))
    if (dirname(file) !== "src/mcp") listLoaded(file, loaded);
  expect([...loaded].filter((name) => name.startsWith("@modelcontextprotocol/"))).toEqual([]);

  const withServer = [...listLoaded("src/mcp/server.ts", listLoaded("src/commands/mcp.ts"))];
  expect(withServer).toContain("@modelcontextprotocol/server");
  expect(withServer.filter((name) => /^src\/(tasks|workspace)\//.test(name))).toEqual([]);
});
