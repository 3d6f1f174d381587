/** As much of `bun:test` as the library's tests use, for Node. */
import * as node from "node:test";
import { format } from "node:util";
import { expect } from "expect";

type Body = (...row: unknown[]) => void | Promise<void>;

function withEach(register: (name: string, body: Body) => unknown): object {
  const each = (rows: unknown[]) => (name: string, body: Body) => {
    for (const row of rows) register(format(name, [row].flat()[0]), () => body(...[row].flat()));
  };
  return Object.assign(register, { each });
}

const verdict = (pass: boolean, text: string, relation: string, part: string) => ({
  pass,
  message: () => `${JSON.stringify(text)} should ${relation} ${JSON.stringify(part)}`,
});

expect.extend({
  toStartWith: (text: string, part: string) => verdict(text.startsWith(part), text, "start with", part),
  toEndWith: (text: string, part: string) => verdict(text.endsWith(part), text, "end with", part),
});

export { expect };
export const test = withEach((name, body) => node.test(name, { timeout: 30_000 }, () => body()));
export const describe = withEach((name, body) => node.describe(name, () => body()));
