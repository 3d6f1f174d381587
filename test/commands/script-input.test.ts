import { describe, expect, test } from "bun:test";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attach } from "../../src/agent/attachments.ts";
import { readInstructions, readMcpConfig, readSchema } from "../../src/commands/repl-values.ts";
import { findMissingServers } from "../../src/cursor/missing-servers.ts";
import { binary, cursorx } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

const SCHEMA = { type: "object", required: ["n"] };
const run = (cli, ...args) => cursorx(["-p", ...args], { env: cli.env, cwd: cli.workspace });

describe("--schema", () => {
  test.each([
    { name: "answer", strict: true, schema: SCHEMA },
    { type: "json_schema", name: "answer", schema: SCHEMA },
    { type: "json_schema", json_schema: { name: "answer", schema: SCHEMA } },
    { format: { type: "json_schema", name: "answer", schema: SCHEMA } },
    { type: "object", name: "answer", schema: SCHEMA },
  ])("unwraps %j", async (wrapped) => {
    expect(await readSchema(JSON.stringify(wrapped), {})).toEqual(SCHEMA);
  });

  test.each([
    "{}",
    '{"title": "A bug", "line": 3}',
    '{"name": "answer", "schema": {"n": 1}}',
    '{"$defs": {"a": {"type": "null"}}}',
    '{"items": [{"name": "a"}], "total": 1}',
    '{"properties": {"colour": "red"}}',
    '{"anyOf": [{"description": "An answer"}]}',
  ])("refuses %s, which checks nothing", async (schema) => {
    await expect(readSchema(schema, {})).rejects.toMatchObject({
      code: "usage",
      message: expect.stringContaining("checks"),
    });
  });

  test.each([
    '{"properties": {"schema": {"type": "string"}}}',
    '{"additionalProperties": false}',
    '// Dates\n{"items": {"type": "string", "format": "date"}}',
  ])("takes %j as it is", async (schema) => {
    expect(await readSchema(schema, {})).toEqual(JSON.parse(schema.slice(schema.indexOf("{"))));
  });

  test("checks the answer against a file with comments, or the JSON itself", async () => {
    await using cli = standIn({ model: (turn) => turn.say('{"n": 1}') });
    writeFileSync(join(cli.workspace, "s.json"), '\ufeff{\r\n  // The answer.\r\n  "required": ["n"],\r\n}');
    expect(await run(cli, "--schema", "s.json", "Go")).toMatchObject({ stdout: '{"n": 1}\n', exitCode: 0 });
    expect(await run(cli, "--schema", '{"schema": {"required": ["m"]}}', "Go")).toMatchObject({
      stdout: "",
      exitCode: 1,
    });
  });
});

test("a second file after --file is said not to be attached", async () => {
  await using cli = standIn();
  for (const name of ["a", "b"]) writeFileSync(join(cli.workspace, name), "text");
  expect((await run(cli, "--file", "a", "b", "Compare")).stderr).toMatch(/Not attached.*: b\./);
  expect((await run(cli, "--file", "a", "Explain", "a", ".")).stderr).toBe("");
});

test("under nohup, a one-shot outlives its terminal", async () => {
  const hungUp = Promise.withResolvers();
  await using cli = standIn({
    model: async (turn) => (await turn.write("begun", ""), await hungUp.promise, turn.say("Done")),
  });
  // As `nohup` does to a terminal, stdin is opened for writing.
  const argv = ["sh", "-c", 'exec nohup "$0" -p Go 0>/dev/null', await binary()];
  const child = Bun.spawn(argv, { env: cli.env, cwd: cli.workspace, stderr: "ignore" });
  await until(() => existsSync(join(cli.workspace, "begun")) || child.exitCode !== null);
  child.kill("SIGHUP");
  hungUp.resolve();
  expect([await child.stdout.text(), await child.exited]).toEqual(["Done\n", 0]);
});

test("with --detach, --timeout covers a stdin that never ends", async () => {
  await using cli = standIn();
  const argv = [await binary(), "--detach", "--timeout", "0.05", "Go"];
  await using child = Bun.spawn(argv, { env: cli.env, cwd: cli.workspace, stdin: "pipe", stderr: "ignore" });
  expect(await child.exited).toBe(124);
});

test.each([
  ["--schema", (path, { env }) => readSchema(path, env)],
  ["--instructions", (path, { env }) => readInstructions(`@${path}`, env)],
  ["--mcp-config", (path, { env }) => readMcpConfig(path, env, "/")],
  ["--file", (path, { env, workspace }) => attach([{ name: path, path }], { cwd: workspace }, env)],
])("%s says in plain words that a file is missing, or is a folder", async (_, read) => {
  using box = sandbox();
  await expect(read(join(box.root, "gone"), box)).rejects.toThrow(/gone: no such file or directory\.$/);
  await expect(read(box.home, box)).rejects.toThrow(/home: it is a folder\.$/);
});

describe("--mcp-config", () => {
  async function read(server, name = "a") {
    using box = sandbox();
    writeFileSync(join(box.root, "mcp.json"), JSON.stringify({ mcpServers: { [name]: server } }));
    return await readMcpConfig(join(box.root, "mcp.json"), box.env, box.workspace);
  }

  test("takes numbers and booleans as text, and passes over a description", async () => {
    const server = { description: "Notes", command: "x", args: ["--port", 80], env: { DEBUG: true } };
    expect(await read(server)).toEqual([{ name: "a", command: "x", args: ["--port", "80"], env: { DEBUG: "true" } }]);
  });

  test("names each server whose command cannot be found, since Cursor drops it without a word", () => {
    using box = sandbox();
    writeFileSync(join(box.workspace, "serve"), "", { mode: 0o755 });
    const servers = [
      { name: "absent", command: "serve" },
      { name: "gone", command: "./gone" },
      { name: "here", command: "./serve" },
      { name: "onItsPath", command: "serve", env: { PATH: box.workspace } },
      { name: "remote", url: "http://127.0.0.1:9" },
    ];

    expect(findMissingServers(servers, box.env, box.workspace)).toEqual([
      expect.stringContaining('"absent" was not found'),
      expect.stringContaining('"gone" was not found'),
    ]);
  });

  test.each([
    [{ command: "x", envFile: ".env" }, "a", 'has the field "envFile"'],
    [{ command: "x", args: "--stdio" }, "a", 'has no valid "args"'],
    [{ url: "localhost" }, "a", 'has no valid "url"'],
    [{ url: "localhost:1" }, "a", 'has no valid "url"'],
    [{}, "a", 'has no valid "command"'],
    [{ type: "sse", url: "http://127.0.0.1:0/sse" }, "a", "uses sse"],
    [{ command: "x" }, "cursorx", "needs another name"],
  ])("names the fault of %j as %s", async (server, name, fault) => {
    await expect(read(server, name)).rejects.toThrow(`the server "${name}" ${fault}`);
  });
});
