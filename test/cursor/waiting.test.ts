import { expect, test } from "bun:test";
import { within } from "../../src/cursor/waiting.ts";

test("an answer that came while cursorx itself was stalled is in time", async () => {
  await using child = Bun.spawn(["cat"], { stdin: "pipe" });
  const reader = child.stdout.getReader();
  const echo = () => {
    void child.stdin.write("a");
    void child.stdin.flush();
    return reader.read();
  };
  await echo();

  const answer = within(echo(), { ms: 1, task: "answer" });
  Bun.spawnSync(["sleep", "0.3"]);
  expect((await answer).done).toBe(false);
});
