/** Stands between an editor and the stand-in, and checks nothing: it parses each message, and writes it on. */
import { readLines } from "../../../src/wire/lines.ts";

const cursor = Bun.spawn([process.env.CURSOR_AGENT_PATH!, "acp"], { stdin: "pipe" });

async function relay(from: ReadableStream<Uint8Array>, to: Bun.FileSink): Promise<void> {
  for await (const lines of readLines(from)) {
    for (const line of lines) void to.write(`${JSON.stringify(JSON.parse(line))}\n`);
    await to.flush();
  }
}

void relay(cursor.stdout, Bun.stdout.writer());
await relay(Bun.stdin.stream(), cursor.stdin);
cursor.kill();
