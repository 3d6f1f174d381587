import { expect, test } from "bun:test";
import { suggest } from "../../src/core/suggest.ts";

const MODELS = ["auto", "claude-sonnet-4-6", "claude-opus-5-5", "composer-2.5"];

test.each([
  ["atuo", ["auto"]],
  ["Composer-25", ["composer-2.5"]],
  ["opus", ["claude-opus-5-5"]],
  ["sonet", ["claude-sonnet-4-6"]],
  ["llama", []],
])("%s suggests %j", (typed, expected) => expect(suggest(typed, MODELS)).toEqual(expected));
