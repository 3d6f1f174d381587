import { expect, test } from "bun:test";
import { textPart } from "../../src/core/content.ts";
import { HostHistory } from "../../src/bridge/history.ts";
import { bestMatch, match, supersedes } from "../../src/bridge/match.ts";
import { hostTool, knowing, note, prepared, reply, result, user } from "../support/bridge-host.ts";

const CALL = `call_${"a".repeat(32)}`;
const FILE = "line of a file\n".repeat(100);
const HELLO = [user("hi"), reply("Hello!")];
const ESSAY = [user("hi"), reply("word ".repeat(40))];
const WORK = [user("go"), reply("", CALL), result(CALL, FILE), reply("Done.")];
const NEXT = user("next");
const image = (data) => ({ role: "user", content: [textPart("look"), { type: "image", mimeType: "image/png", data }] });

const [ONE, FRENCH] = [{ hostSession: "one" }, { instructions: "Answer in French." }];
const CONTINUES = { is: "same", why: "continues" };
const other = (why) => ({ is: "other", why });
const edited = (at) => ({ is: "edited", at });

test.each([
  ["a new message", knowing(HELLO), prepared([...HELLO, NEXT]), CONTINUES],
  ["a summary", knowing(HELLO), prepared([...HELLO, NEXT], { kind: "summary" }), other("aside")],
  ["another directory", knowing(HELLO), prepared([...HELLO, NEXT], { cwd: "/other" }), other("scope")],
  ["another key", knowing(HELLO), prepared([...HELLO, NEXT], { credentials: { apiKey: "k" } }), other("scope")],
  ["a chat that is not to be stored", knowing(HELLO), prepared([...HELLO, NEXT], { ephemeral: true }), other("scope")],
  ["a fork", knowing(HELLO, ONE), prepared([...HELLO, NEXT], { hostSession: "two" }), other("id")],

  ["other instructions after a short reply", knowing(HELLO), prepared([...HELLO, NEXT], FRENCH), other("instructions")],
  [
    "other instructions under the same id",
    knowing(HELLO, ONE),
    prepared([...HELLO, NEXT], { ...ONE, ...FRENCH }),
    CONTINUES,
  ],
  ["other instructions after a call of ours", knowing(WORK), prepared([...WORK, NEXT], FRENCH), CONTINUES],
  ["other instructions after a long reply of ours", knowing(ESSAY), prepared([...ESSAY, NEXT], FRENCH), CONTINUES],
  [
    "other instructions after a long example",
    knowing([...ESSAY, ...HELLO]),
    prepared([...ESSAY, ...HELLO, NEXT], FRENCH),
    other("instructions"),
  ],
  [
    "other instructions and other tools",
    knowing(WORK),
    prepared([...WORK, NEXT], { ...FRENCH, tools: [hostTool("save")] }),
    other("sideRequest"),
  ],

  ["white space around messages", knowing(HELLO), prepared([user(" hi\n"), reply("Hello!\n"), NEXT]), CONTINUES],
  ["a note that is gone", knowing([user("hi"), note("date"), reply("Hello!")]), prepared([...HELLO, NEXT]), CONTINUES],
  [
    "another note in the place of one",
    knowing([user("hi"), note("pirate"), reply("Hello!")]),
    prepared([user("hi"), note("banker"), reply("Hello!"), NEXT]),
    other("notes"),
  ],
  [
    "the same after a call of ours",
    knowing([note("Monday"), ...WORK]),
    prepared([note("Tuesday"), ...WORK, NEXT]),
    CONTINUES,
  ],
  [
    "a note that has moved on and changed",
    knowing([user("hi"), note("Monday"), reply("Hello!")]),
    prepared([...HELLO, NEXT, note("Tuesday")]),
    CONTINUES,
  ],
  ["a note that is new", knowing(HELLO), prepared([note("date"), ...HELLO, note("mode")]), CONTINUES],
  [
    "a reply in two pieces",
    knowing(HELLO),
    prepared([user("hi"), reply("Hel"), reply(""), reply("lo!"), NEXT]),
    CONTINUES,
  ],
  [
    "an older result cut short",
    knowing(WORK),
    prepared([...WORK.with(2, result(CALL, FILE.slice(0, 200))), NEXT]),
    CONTINUES,
  ],
  [
    "an older result cleared",
    knowing(WORK.with(2, result(CALL, "ok"))),
    prepared([...WORK.with(2, result(CALL, "[Old result cleared]")), NEXT]),
    CONTINUES,
  ],
  [
    "a prompt added to one that failed",
    knowing([user("hi")]),
    prepared([{ role: "user", content: [textPart("hi\n"), textPart("again")] }]),
    CONTINUES,
  ],
  [
    "any part of a reply that was cut short",
    knowing([user("hi"), "cut"]),
    prepared([user("hi"), reply("He"), NEXT]),
    CONTINUES,
  ],
  [
    "none of a reply that was cut short",
    knowing([user("hi"), "cut"]),
    prepared([user("hi")]),
    { is: "same", why: "droppedReply" },
  ],

  [
    "an older result with a word taken out",
    knowing(WORK),
    prepared([...WORK.with(2, result(CALL, FILE.slice(5))), NEXT]),
    edited(2),
  ],
  [
    "the latest result cut short",
    knowing(WORK.slice(0, 3)),
    prepared(WORK.slice(0, 3).with(2, result(CALL, "line"))),
    edited(2),
  ],
  ["an undo", knowing([...HELLO, ...WORK]), prepared([...HELLO, NEXT]), edited(2)],
  ["an edited opening under the same id", knowing(HELLO, ONE), prepared([user("ho")], ONE), edited(0)],
  [
    "another image",
    knowing([image("AAAA"), reply("A cat.")], ONE),
    prepared([image("BBBB"), reply("A cat."), NEXT], ONE),
    edited(0),
  ],
  [
    "another speaker",
    knowing(HELLO, ONE),
    prepared([{ ...user("hi"), name: "ada" }, reply("Hello!"), NEXT], ONE),
    edited(0),
  ],
  ["only the opening in common", knowing(HELLO), prepared([user("hi"), reply("Hey."), NEXT]), other("history")],
])("%s", (_name, known, request, expected) => expect(match(known, request)).toEqual(expected));

const underWay = (messages, hostListens, fields) => ({
  ...knowing(messages, fields),
  answering: { digest: prepared(messages, fields).digests.whole, hostListens },
});
const RESENT = { is: "same", why: "resent" };

test.each([
  ["the same opening", underWay([user("hi")], true), prepared([user("hi")]), other("sameOpening")],
  ["the same opening under its id", underWay([user("hi")], true, ONE), prepared([user("hi")], ONE), RESENT],
  ["the same opening after a hang-up", underWay([user("hi")], false), prepared([user("hi")]), RESENT],
  ["the same later message", underWay([...HELLO, NEXT], true), prepared([...HELLO, NEXT]), RESENT],
  ["a longer history without an id", underWay([user("hi")], true), prepared([...HELLO, NEXT]), other("busy")],
])("while a request is under way: %s", (_name, known, request, expected) =>
  expect(match(known, request)).toEqual(expected),
);

test("the conversation that knows most of a history gets it", () => {
  const candidates = [knowing(HELLO), knowing([...HELLO, ...WORK]), knowing(ESSAY)].map((known) => ({ known }));

  expect(bestMatch(candidates, prepared([...HELLO, ...WORK, NEXT])).same).toBe(candidates[1]);
});

test.each([
  ["instructions", (word) => [ESSAY, { instructions: word }]],
  ["tools", (word) => [HELLO, { tools: [hostTool(word)] }]],
  ["descriptions of tools", (word) => [HELLO, { tools: [hostTool("read", "read", word)] }]],
  ["notes", (word) => [word === "pirate" ? [note(word), ...HELLO] : HELLO, {}]],
])("of two chats that have said the same, a request goes to the one with its %s", (_name, chatOf) => {
  const candidates = ["pirate", "banker"].map((word) => ({ known: knowing(...chatOf(word)) }));
  const [messages, fields] = chatOf("banker");

  expect(bestMatch(candidates, prepared([...messages, NEXT], fields)).same).toBe(candidates[1]);
});

test.each([
  ["under its id", ONE, ONE, true],
  ["without an id", {}, {}, false],
  ["with other tools", ONE, { ...ONE, tools: [] }, false],
])("an edit %s supersedes the conversation: %j %j %p", (_name, before, after, expected) => {
  expect(supersedes(prepared([user("ho")], after), knowing(HELLO, before))).toBe(expected);
});

test("any number of adjacent replies become one", () => {
  const { messages } = new HostHistory([
    user("go"),
    ...Array.from({ length: 100_000 }, (_, index) => reply("x", `c${index}`)),
  ]);

  expect([messages.length, messages[1].calls.length]).toEqual([2, 100_000]);
});
