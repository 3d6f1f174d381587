import { expect, test } from "bun:test";
import { counterpart, shareTools } from "../../src/bridge/tool-roles.ts";

const ROLES = {
  bash: "shell",
  apply_patch: "patch",
  find: "glob",
  webfetch: "fetch",
  deploy: undefined,
  list: undefined,
};
const toolsNamed = (names) =>
  names.map((name) => ({ name, description: "", parameters: {}, role: name in ROLES ? ROLES[name] : name }));

test.each([
  [["read", "bash", "edit", "write", "webfetch", "deploy"], ["deploy"], []],
  [["read", "shell", "patch"], [], []],
  [["read", "grep", "find", "ls"], [], ["shell", "write"]],
  [["read", "bash", "edit", "list"], ["list"], []],
  [["bash"], [], ["write", "read"]],
  [
    ["deploy", "webfetch"],
    ["deploy", "webfetch"],
    ["shell", "write", "read", "fetch"],
  ],
  [[], [], ["shell", "write", "read", "fetch"]],
])("a host with %j keeps %j, and has %j fenced", (names, kept, fenced) => {
  expect(shareTools(toolsNamed(names))).toEqual({ tools: toolsNamed(kept), fenced });
});

test.each([
  ["edit", ["write", "edit"], "edit"],
  ["edit", ["read", "apply_patch"], "apply_patch"],
  ["write", ["edit", "write"], "write"],
  ["delete", ["edit", "shell"], "shell"],
  ["grep", ["read", "bash"], "bash"],
  ["fetch", ["bash"], undefined],
])("a blocked %s points to, among %j, %p", (kind, names, name) => {
  expect(counterpart(kind, toolsNamed(names))?.name).toBe(name);
});
