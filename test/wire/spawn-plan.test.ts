import { expect, test } from "bun:test";
import { spawnPlan } from "../../src/wire/spawn-plan.ts";

const SYSTEM = "C:\\Windows\\System32";
const POWERSHELL = [`${SYSTEM}\\WindowsPowerShell\\v1.0\\powershell.exe`, "-NoProfile", "-ExecutionPolicy", "Bypass"];
const viaCmd = (line) => ({
  argv: [`${SYSTEM}\\cmd.exe`, "/d", "/v:off", "/s", "/c", `"${line}"`],
  verbatim: true,
  env: { NoDefaultCurrentDirectoryInExePath: "1" },
});

test.each([
  [["C:\\A B\\node.exe", "index.js"], { argv: ["C:\\A B\\node.exe", "index.js"] }],
  ['wrap "a b"', viaCmd('wrap "a b"')],
  [["C:\\A&B\\agent.cmd", "x[a=1,b]", "D:\\"], viaCmd('"C:\\A&B\\agent.cmd" "x[a=1,b]" "D:\\\\"')],
  [["C:\\agent.ps1", "50%"], { argv: [...POWERSHELL, "-File", "C:\\agent.ps1", "50%"] }],
])("on Windows %j starts by a whole path", (command, plan) => {
  expect(spawnPlan(command, {}, "run", "win32")).toEqual({ env: {}, lifeline: false, ...plan });
});

test.each([
  [["C:\\agent.cmd", "%PATH%"], 'would garble the argument "%PATH%"'],
  [["C:\\agent.ps1", 'a"b'], "would garble"],
  [["taskkill"], "There is no program taskkill"],
])("on Windows %j is refused with the cause", (command, message) => {
  expect(() => spawnPlan(command, {}, "run", "win32")).toThrow(message);
});
