/** The one measure that runs the source, since the binary has no way in to the splitter alone. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { parseMessage } from "../../../src/wire/json.ts";
import { LineSplitter } from "../../../src/wire/lines.ts";
import { pairedRatio, type Row } from "../report.ts";
import { interleave, timed, type Trial } from "../sampling.ts";
import { sourceFile } from "../workload.ts";

type Reader = (chunks: Buffer[], onLine: (line: string) => void) => void | Promise<void>;

const PIPE_BYTES = 64 * 1024;
const MB = 1e6;
const settle = (): void => Bun.gc(true);

export async function* ndjson(): AsyncGenerator<Row> {
  const words = (rare: string): string[] =>
    Array.from({ length: 40_000 }, (_, index) => (index % 20 === 0 ? rare : ` word${index}`));
  for (const [name, rare] of [
    ["Reading 40,000 deltas", " plain"],
    ["The same with 5% not ASCII", " → 完了"],
  ] as const) {
    const time = await interleave(trialsOver(words(rare)), { samples: 21, warmUp: 3, settle });
    yield { ...pairedRatio(`${name} vs JSON.parse`, time.ours, time.parse), atMost: 1.8 };
    yield pairedRatio("A naive splitter on the same", time.naive, time.parse);
    yield pairedRatio("node:readline on the same", time.readline, time.parse);
  }

  // The naive splitter takes seconds for a line this long.
  const { ours, parse, readline } = trialsOver([sourceFile("long", 32 * MB)]);
  const short = trialsOver([sourceFile("short", 4 * MB)]).ours;
  const time = await interleave({ ours, parse, readline, short }, { samples: 9, warmUp: 1, settle });
  yield { ...pairedRatio("One 32 MB line vs JSON.parse", time.ours, time.parse), atMost: 1.75 };
  yield pairedRatio("node:readline on the same", time.readline, time.parse);
  const [longPerMb, shortPerMb] = [time.ours.map((ms) => ms / 32), time.short.map((ms) => ms / 4)];
  yield { ...pairedRatio("Time for each MB, in a 32 MB vs a 4 MB line", longPerMb, shortPerMb), atMost: 1.5 };
}

/** Each side parses the same deltas, and must come to the same amount of text. */
function trialsOver(texts: string[]): Record<"ours" | "parse" | "naive" | "readline", Trial> {
  const encoded = texts.map((text) => Buffer.from(deltaLine(text)));
  const lines = encoded.map((line) => line.toString());
  const bytes = Buffer.concat(encoded.flatMap((line) => [line, Buffer.from("\n")]));
  const chunks = Array.from({ length: Math.ceil(bytes.length / PIPE_BYTES) }, (_, index) =>
    bytes.subarray(index * PIPE_BYTES, (index + 1) * PIPE_BYTES),
  );
  const expected = texts.reduce((sum, text) => sum + text.length, 0);
  const trial =
    (read: Reader, parse: (line: string) => unknown = JSON.parse) =>
    async (): Promise<number> => {
      let length = 0;
      const [ms] = await timed(() => read(chunks, (line) => void (length += textOf(parse(line)).length)));
      assert.equal(length, expected);
      return ms;
    };
  return {
    // Ours also checks each line against the limits on its depth and width.
    ours: trial(withSplitter, parseMessage),
    parse: trial((_, onLine) => lines.forEach(onLine)),
    naive: trial(naively),
    readline: trial(withReadline),
  };
}

function deltaLine(text: string): string {
  const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text } };
  const params = { sessionId: "5b1f0c52-7a43-4f0e-9d55-0c2f6f1f8a10", update };
  return JSON.stringify({ jsonrpc: "2.0", method: "session/update", params });
}

function textOf(message: unknown): string {
  return (message as { params: { update: { content: { text: string } } } }).params.update.content.text;
}

const withSplitter: Reader = (chunks, onLine) => {
  const splitter = new LineSplitter();
  for (const chunk of chunks) splitter.push(chunk).forEach(onLine);
};

const naively: Reader = (chunks, onLine) => {
  const decoder = new TextDecoder();
  let rest = "";
  for (const chunk of chunks) {
    const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
    rest = lines.pop()!;
    lines.forEach(onLine);
  }
};

const withReadline: Reader = async (chunks, onLine) => {
  await once(createInterface({ input: Readable.from(chunks) }).on("line", onLine), "close");
};
