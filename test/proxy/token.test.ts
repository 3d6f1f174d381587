import { expect, test } from "bun:test";
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { storedToken, tokenFile } from "../../src/proxy/token.ts";
import { sandbox } from "../support/sandbox.ts";

const modeOf = (path: string) => statSync(path).mode & 0o777;

test("proxies that start together share one token, which only the user can read", async () => {
  using box = sandbox();
  const path = tokenFile(box.env);
  const tokens = await Promise.all(Array.from({ length: 8 }, () => storedToken(path)));
  expect(new Set([...tokens, await storedToken(path)]).size).toBe(1);
  expect([modeOf(path), modeOf(dirname(path))]).toEqual([0o600, 0o700]);
  expect(readdirSync(dirname(path))).toEqual(["proxy-token"]);
});

test("takes a token as an editor saved it, and makes the file private", async () => {
  using box = sandbox();
  const path = join(box.home, "token");
  writeFileSync(path, "\uFEFFmine\r\n", { mode: 0o644 });
  expect(await storedToken(path)).toBe("mine");
  expect(modeOf(path)).toBe(0o600);
});

test("never takes an empty file for a token", async () => {
  using box = sandbox();
  const path = join(box.home, "token");
  writeFileSync(path, "\n");
  await expect(storedToken(path)).rejects.toThrow(`${path} does not hold a token.`);
});
