import { expect, spyOn, test } from "bun:test";
import { Conversation } from "../../src/agent/conversation.ts";
import { SessionStore } from "../../src/agent/session-store.ts";
import { engineOn } from "../support/engine.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

test("a conversation that is closed as it begins to start Cursor takes no lock, and is listed no more", async () => {
  await using cli = standIn();
  const engine = engineOn(cli);
  const store = new SessionStore(cli.env);
  const held = Promise.withResolvers();
  const hold = spyOn(store, "hold").mockReturnValue(held.promise);
  const lock = spyOn(store, "lock");
  const choices = { model: "auto", mode: "agent" };
  const conversation = new Conversation({ engine, store, host: "test", id: "one", cwd: cli.workspace, choices });
  const preparing = conversation.prepare().catch((error) => error.code);
  await until(() => hold.mock.calls.length > 0);

  const closing = conversation.close();
  await Bun.sleep(0);
  held.resolve();
  await closing;

  expect([engine.running(), lock.mock.calls]).toEqual([[], []]);
  expect(await preparing).toBe("cancelled");
});
