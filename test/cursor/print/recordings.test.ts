import { describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { listEfforts, pairTiers } from "../../../src/core/model-choices.ts";
import { accountStatus } from "../../../src/cursor/account.ts";
import { createCursor } from "../../../src/cursor/cursor.ts";
import { foldListing, parseListing } from "../../../src/cursor/models/listing.ts";
import { chooseRow } from "../../../src/cursor/print/model-picker.ts";
import { CAPABILITIES } from "../../../src/cursor/session.ts";
import { withReplay } from "../../../src/replay/replay.ts";
import { driven, finalCalls, say } from "../../support/driven.ts";
import { RECORDINGS } from "../../support/shared-material.ts";
import { play } from "./streams.ts";

const files = (pattern) =>
  RECORDINGS ? [...new Bun.Glob(pattern).scanSync({ cwd: join(RECORDINGS, "print"), absolute: true })].sort() : [];
const recorded = (name) => readFileSync(files(`*/${name}`)[0], "utf8");
const linesOf = (name) => recorded(name).trimEnd().split("\n");
const STREAMS = files("*/*.{jsonl,ndjson}").map((file) => basename(file));

function replayOf(run, start, output) {
  const rows = [{ start }, ...output.split("\n").map((received) => ({ received })), { exit: { code: 0, stderr: "" } }];
  return run.put("replay.jsonl", rows.map((row) => JSON.stringify({ run: 1, ...row })).join("\n"));
}

test.skipIf(!RECORDINGS)("the recorded `agent status` is a login", async () => {
  await using run = driven();
  const status = await accountStatus(withReplay(replayOf(run, "status", recorded("admin-status.json")), run.options));
  expect(status).toMatchObject({ signedIn: true, email: JSON.parse(recorded("admin-about.json")).userEmail });
});

describe.skipIf(!RECORDINGS)("recorded streams", () => {
  test("all are found", () => expect(STREAMS.length).toBeGreaterThanOrEqual(7));

  test.each(STREAMS)("%s gives its result's text, its thinking, its calls and its token counts", async (name) => {
    const events = linesOf(name).map((line) => JSON.parse(line));
    const { result, usage } = events.at(-1);
    const turn = await play(linesOf(name));

    // Up to two newlines may be added where a tool came between, and nothing anywhere else.
    const segments = events.filter((it) => it.type === "assistant" && (it.model_call_id || !it.timestamp_ms));
    const texts = segments.map(({ message }) => message.content[0].text);
    expect(texts.join("")).toBe(result);
    expect(turn.text).toMatch(new RegExp(`^${texts.map((text) => RegExp.escape(text)).join("\\n{0,2}")}$`));

    const thoughts = events.filter(({ type }) => type === "thinking");
    expect(turn.thinking).toBe(thoughts.map(({ text = "" }) => text).join(""));
    const started = events.filter(({ subtype }) => subtype === "started");
    expect(finalCalls(turn).map(({ status }) => status)).toEqual(started.map(() => "completed"));
    expect(turn.all("usage").map((event) => event.usage.spend)).toEqual(usage ? [usage] : []);
    expect(turn.end).toEqual({ type: "done", stopReason: "end_turn" });
  });

  test.each(STREAMS)("%s would trip the fence", async (name) => {
    const { end } = await play(linesOf(name), { policy: { fenced: CAPABILITIES } });
    expect(end).toMatchObject({ error: { code: "fence_breached" } });
  });

  test("calls that end out of order keep their own arguments, under ids without a newline", async () => {
    const ends = (await play(linesOf("parallel-sleep.jsonl"))).all("tool").filter(({ call }) => call.exitCode === 0);
    expect(ends.map(({ call }) => call.arguments.command)).toEqual(["sleep 4", "sleep 6"]);
    for (const { call } of ends) expect(call.id).toMatch(/^call_\w+$/);
  });

  test("a new file is a diff with no old text", async () => {
    const [{ diff }] = finalCalls(await play(linesOf("live_edit.ndjson")));
    expect(diff).toEqual({ path: expect.stringMatching(/\.md$/), newText: expect.stringMatching(/^.+\n$/) });
  });

  test("the refusal of an untrusted workspace is a typed error", async () => {
    const { end } = await play([], { exit: { code: 1, stderr: recorded("ask-untrusted.txt") } });
    expect(end).toMatchObject({ error: { code: "settings", message: expect.stringContaining("Trust Required") } });
  });

  test("each flag that a turn cannot do without is in the recorded help", async () => {
    await using run = driven({ backend: "print" });
    const session = await run.open({ mode: "ask", mcpServers: [{ name: "none", command: "false" }] });
    await say(session);
    await say(session);
    const flags = run.cli.processes.at(-1).argv.filter((word) => word.startsWith("--"));
    const hidden = flags.filter((flag) => !new RegExp(`${flag}\\s`).test(recorded("help.txt")));
    expect(hidden).toEqual(["--single-turn", "--disable-project-configs"]);
  });
});

describe.skipIf(!RECORDINGS)("the recorded model list", () => {
  const plain = () => recorded("live_models.txt");
  const coloured = () =>
    `\x1b[2K\x1b[G${plain().replace(/^(\S+) - (.*)$/gm, "\x1b[36m$1\x1b[39m \x1b[2m- $2\x1b[22m")}`;

  test.each([
    ["plain", plain],
    ["coloured", coloured],
  ])("each of the 217 ids selects itself, %s", async (_, text) => {
    await using run = driven();
    const replay = replayOf(run, "models", text());
    expect((await createCursor(withReplay(replay, { ...run.options, backend: "print" })).models()).models).toHaveLength(
      35,
    );

    const listing = parseListing(text());
    expect(listing).toHaveLength(217);
    expect(listing.map(({ id }) => chooseRow({ id }, listing).id)).toEqual(listing.map(({ id }) => id));
  });

  test("each id that we list selects its own family and tier, at each effort that we offer", () => {
    const listing = parseListing(plain());
    for (const family of foldListing(listing)) {
      const [{ standard, fast }] = pairTiers(family);
      for (const choice of fast ? [standard, fast] : [standard]) {
        for (const effort of [undefined, ...listEfforts(family)]) {
          const row = chooseRow({ id: choice.id, effort }, listing);
          expect([choice.id, row.family, row.fast ?? false]).toEqual([choice.id, family.id, choice === fast]);
        }
      }
    }
  });

  test.each([
    [{ id: "gpt-5.5" }, "gpt-5.5-medium"],
    [{ id: "gpt-5.5", effort: "xhigh" }, "gpt-5.5-extra-high"],
    [{ id: "gpt-5.3-codex", effort: "medium" }, "gpt-5.3-codex"],
    [{ id: "gpt-5.4-fast", effort: "low" }, "gpt-5.4-medium-fast"],
    [{ id: "claude-opus-5" }, "claude-opus-5-thinking-high"],
    [{ id: "claude-opus-5", effort: "none" }, "claude-opus-5-low"],
    [{ id: "claude-opus-4-6", effort: "max" }, "claude-4.6-opus-max-thinking"],
    [{ id: "sonnet-4.6" }, "claude-4.6-sonnet-medium"],
    [{ id: "grok-4.6" }, "cursor-grok-4.6-high"],
    [{ id: "kimi-k3" }, "kimi-k3-max"],
    [{ id: "composer-2.5-fast", fast: false }, "composer-2.5"],
  ])("%j is %s", (request, id) => expect(chooseRow(request, parseListing(plain())).id).toBe(id));
});
