import { describe, expect, test } from "bun:test";
import { JsonFormat, toolFault } from "../../src/engine/constraints.ts";

const PERSON = { type: "object", properties: { name: { type: "string" } }, required: ["name"] };
const read = async (schema, text) => (await JsonFormat.of(schema)).read(text);

describe("JSON is taken", () => {
  test.each([
    ["bare", ' {"name":"Ada"}\n'],
    ["from a fence with prose around it", 'Here [1]:\n```json\n{"name":"Ada"}\n```\nSee {this longer aside on it}.'],
    ["from a fence with CRLF", 'Here:\r\n```JSON\r\n{"name":"Ada"}\r\n```\r\n'],
    ["from a fence without a language", 'So:\n```\n{"name":"Ada"}\n```'],
    ["from the last of two fences", '```json\n{"name":"draft"}\n```\nBetter:\n```json\n{"name":"Ada"}\n```'],
    ["from beside a fence of code", '```json\n{"name":"Ada"}\n```\nUse:\n```js\nf({"name":"not this one"})\n```'],
    ["from an indented fence", '1. So:\n    ```json\n    {"name":"Ada"}\n    ```\nNot {"name":"this longer one"}.'],
    ["from a fence that closes on its line", 'So:\n```json\n{"name":"Ada"}```\nNot {"name":"this longer one"}.'],
    ["from a fence that is never closed", '```json\n{"name":"draft"}\n```\nBetter:\n```json\n{"name":"Ada"}'],
    ["from a fence on one line", '```json {"name":"Ada"} ```'],
    ["from a fence of another language", '```js\n{"name":"Ada"}\n```'],
    ["from after a fenced draft", '```json\n{"name":"draft"}\n```\nNo, rather:\n{"name":"Ada"}'],
    ["from after a longer draft", '<think>\n{"name":"a longer draft"}\n</think>\n{"name":"Ada"}\n[Done]'],
    ["from after the schema", `To fit ${JSON.stringify(PERSON)}, I say {"name":"Ada"}.`],
    ["from beside a link", 'By [the list of all our people](x), it is `{"name":"Ada"}` [1].'],
    ["from a sentence", 'It\'s "easy" [1]: {"name":"Ada"}. Done.'],
  ])("%s", async (_, text) => {
    expect(await read(PERSON, text)).toEqual({ json: '{"name":"Ada"}', value: { name: "Ada" } });
  });

  test.each([
    ["brackets and fences in a string", String.raw`{"name":"}] \" ${"```"}json"}`],
    ["a number that a double would round", '{"name":"a","id":12345678901234567890}'],
  ])("as it was spelled, with %s", async (_, json) => {
    expect((await read(PERSON, `Sure: ${json} Bye`)).json).toBe(json);
  });

  test("as a bare value, if the schema allows one", async () => {
    expect(await read({ type: "null" }, "null")).toEqual({ json: "null", value: null });
    expect((await read({ type: "integer" }, "It is:\n```json\n42\n```")).value).toBe(42);
  });
});

test.each([
  ["prose", PERSON, "I cannot.", /holds no JSON/],
  ["JSON that was cut short", PERSON, 'So: {"all":[{"name":"Ada"}, {"na', /not valid JSON/],
  ["a draft before an answer that was cut short", PERSON, '```json\n{"name":"a"}\n```\n```json\n{"na', /not valid/],
  ["a draft before a misfit", PERSON, 'Not {"name":"a draft"} but {"name":1}.', /several/],
  ["a sentence with two answers", PERSON, 'Either {"name":"Ada"} or {"name":"Bo"}.', /several/],
  ["a comment in the JSON", PERSON, '{ // All\n"first":\n{"name":"Ada"}\n}', /not valid JSON/],
  ["a missing property", PERSON, "{}", /must have required property 'name'/],
  ["an inherited property", { required: ["constructor"] }, "{}", /required property 'constructor'/],
  ["a wrong type", PERSON, '{"name":1}', /value\/name must be string/],
  ["a property too many", { additionalProperties: false }, '{"age":1}', /additional properties: "age"/],
  ["an unknown choice", { enum: ["a", "b"] }, '"c"', /allowed values: \["a","b"\]/],
  ["a date that does not exist", { format: "date" }, '"2026-02-30"', /must match format "date"/],
  ["a misfit beside an unknown format", { type: "number", format: "money" }, '"1"', /^[^,]*must be number\.$/],
  ["a list where any object would do", undefined, "[1]", /must be object/],
  ["a misfit of a schema that calls itself async", { ...PERSON, $async: true }, "{}", /required/],
  ["a misfit of a 2020 tuple", { prefixItems: [{ type: "string" }] }, "[1]", /must be string/],
  [
    "a misfit of a draft 7 tuple",
    { $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }] },
    "[1]",
    /must be string/,
  ],
  ["a misfit of a loosely escaped pattern", { pattern: String.raw`^\d\-\d$` }, '"1+2"', /must match/],
  ["a misfit of a tuple that names no draft", { items: [{ type: "string" }] }, "[1]", /must be string/],
  ["a fraction of a cent", { multipleOf: 0.01 }, "19.991", /must be a multiple of 0.01/],
  ["a number beyond a double", { type: "number" }, "1e999", /must be number/],
  ["a misfit of a Unicode pattern", { not: { pattern: String.raw`^\p{Lu}$` } }, '"É"', /must NOT/],
])("%s is a fault", async (_, schema, text, fault) => {
  expect((await read(schema, text)).fault).toMatch(fault);
});

test.each([
  ["an unknown type", { type: "thing" }, /: schema\/type must be .*: \["array","boolean",/],
  ["a type in place of a schema", { properties: { a: "string" } }, /: schema\/properties\/a must be object,boolean\.$/],
  ["a reference to nowhere", { $ref: "#/$defs/gone" }, /can't resolve/],
  ["too many bytes", { description: "x".repeat(300_000) }, /larger than 256 KB/],
])("a schema with %s is refused", async (_, schema, message) => {
  await expect(JsonFormat.of(schema)).rejects.toMatchObject({ code: "usage", message: expect.stringMatching(message) });
});

test.each([
  ["a price", { multipleOf: 0.01 }, "19.99"],
  ["an emoji as one character", { pattern: "^.$" }, '"😀"'],
  ["a value of a schema with draft 4's id", { id: "order", type: "object" }, "{}"],
])("%s fits", async (_, schema, json) => {
  expect(await read(schema, json)).toMatchObject({ json });
});

describe("a schema as libraries emit it", () => {
  const { raw } = String;
  const fits = async (schema, value) => (await read(schema, JSON.stringify(value))).fault === undefined;

  test.each([
    [{ pattern: "(?i)^jose$" }, "Jose", "Josef"],
    [{ pattern: "^(?i)jose$" }, "JOSE", "Josef"],
    [{ pattern: "^(?P<first>[A-Z])[a-z]+(?P=first)$" }, "AnnA", "AnnB"],
    [{ pattern: raw`\AJose\z` }, "Jose", "AJosez"],
    [{ pattern: raw`(?m)\AJose\Z` }, "Jose", "Jose\nx"],
    [{ pattern: "^[[:alpha:]_]+$" }, "Jo_se", "a]"],
    [{ pattern: raw`^\p{Han}+\pN$` }, "漢字1", "p{Han}"],
    [{ pattern: raw`^[\p{L}\-\' ]+$` }, "José O'Neil-Li", "{L}"],
    [{ pattern: raw`^\w+$` }, "José", "Jo sé"],
    [{ pattern: raw`^[^\W\d_]+$` }, "José", "José1"],
    [{ pattern: raw`\bJosé\b` }, "to José.", "SanJosé"],
    [{ pattern: raw`^\x{e9}{,2}$` }, "éé", "ééé"],
    [{ pattern: raw`^[\w-.]+$` }, "a-b.c", "a b"],
    [{ patternProperties: { "(?i)^x-": { type: "number" } } }, { "X-a": 1, b: "" }, { "X-a": "" }],
    [{ format: "date-time" }, "2026-01-02T03:04:05", "2026-02-30T03:04:05"],
    [{ format: "date-time" }, "2026-01-02T03:04:05.5+01:00", "2026-01-02"],
    [{ format: "time" }, "09:30:00", "25:00:00"],
    [{ format: "time" }, "09:30", "9.30"],
    [{ format: "duration" }, "PT1.5S", "PT"],
    [{ format: "uri" }, "https://example.org/Köln?ids[]=1", "example.org"],
    [{ format: "email" }, "josé@köln.example", "jose@"],
    [{ pattern: "^[^]]+$" }, "abc", "ab]c"],
    [{ pattern: "^[a[bc]]+$" }, "abc", "abd"],
    [{ type: "string", format: "regex" }, raw`(?P<end>x)\Z`, 1],
    [{ minimum: 0, exclusiveMinimum: true }, 1, 0],
    [{ $ref: "#/components/schemas/n", components: { schemas: { n: { minimum: 0, exclusiveMinimum: true } } } }, 1, 0],
    [{ items: { maximum: 5, exclusiveMaximum: false } }, [5], [6]],
    [{ nullable: true, anyOf: [{ type: "string" }, { type: "number" }] }, null, true],
    [{ nullable: true, type: "string", enum: ["a"] }, null, "b"],
    [{ nullable: true, allOf: [{ $ref: "#/definitions/a" }], definitions: { a: PERSON } }, null, {}],
    [{ type: "string", description: null, format: null, enum: null }, "a", 1],
    [{ prefixItems: [], items: false }, [], [1]],
    [{ items: [], maxItems: 0 }, [], [1]],
    [{ items: { const: null } }, [null], [1]],
    [{ properties: { from: { $id: "Person", ...PERSON }, to: { $id: "Person", ...PERSON } } }, {}, { to: {} }],
    [{ nullable: false, anyOf: [{ type: "string" }] }, "a", null],
    [{ properties: { nullable: { type: "string" }, pattern: { const: { pattern: "(" } } } }, {}, { pattern: {} }],
  ])("%j takes %j and not %j", async (schema, good, bad) => {
    expect([await fits(schema, good), await fits(schema, bad)]).toEqual([true, false]);
  });

  const pattern = "(?x) ^ a++ $";
  test.each([
    [{ pattern }, "aa"],
    [{ pattern: "^[a-z&&[^aeiou]]+$" }, "xyz"],
    [{ not: { pattern } }, "b"],
    [{ oneOf: [{ pattern }, { const: "b" }] }, "b"],
    [{ patternProperties: { [pattern]: { type: "number" } }, additionalProperties: false }, { a: 1 }],
  ])("%j has a pattern that is not checked, and takes %j", async (schema, value) => {
    expect(await fits(schema, value)).toBe(true);
  });
});

test("a fault is short, however many choices it could list", async () => {
  const choices = Array.from({ length: 5000 }, (_, index) => `choice ${index}`);
  const { fault } = await read({ items: { enum: choices } }, JSON.stringify(Array(20).fill("x")));
  expect(fault.length).toBeLessThan(4000);
});

test("a remote reference is refused, and never fetched", async () => {
  let fetched = 0;
  using server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => Response.json({ title: `${fetched++}` }) });
  await expect(JsonFormat.of({ $ref: server.url.href })).rejects.toMatchObject({ code: "usage" });
  expect(fetched).toBe(0);
});

test("a schema that asks for endless work is given up", async () => {
  const twice = (index) => ({ allOf: Array(2).fill({ $ref: `#/$defs/${index + 1}` }) });
  const $defs = { ...Array.from({ length: 60 }, (_, index) => twice(index)), 60: { type: "object" } };
  await expect(read({ $ref: "#/$defs/0", $defs }, "{}")).rejects.toThrow(/cannot be checked/);
});

test("a pattern that backtracks without end never lets a misfit pass", async () => {
  const outcome = await read({ pattern: "^(a+)+$" }, `"${"a".repeat(60)}!"`).catch((error) => error);
  expect(outcome.fault ?? outcome.message).toMatch(/must match|cannot be checked/);
});

test.each([
  [[], undefined, "No tool was called."],
  [["a"], undefined, undefined],
  [["a"], "b", 'The tool "b" was not called.'],
  [["a", "b"], "b", undefined],
])("the calls %j, where %p is demanded, have the fault %p", (called, named, fault) => {
  expect(toolFault(called, named)).toBe(fault);
});
