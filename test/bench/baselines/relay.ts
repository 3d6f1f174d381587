/**
 * The least that a proxy can do: it parses the request, prompts one ACP session with the last message, and turns the
 * deltas into server-sent events. It checks nothing. It writes once for each delta, or with the argument `joined` once
 * for all the deltas that it has read together.
 */
import { BareAcp } from "./bare-acp.ts";

const joined = process.argv[2] === "joined";
const HEAD = 'data: {"id":"chatcmpl-0","object":"chat.completion.chunk","created":0,"model":"auto","choices":[';
const event = (text: string): string => `${HEAD}{"index":0,"delta":{"content":${JSON.stringify(text)}}}]}\n\n`;

const acp = await BareAcp.open({ path: process.env.CURSOR_AGENT_PATH!, workspace: process.cwd(), env: process.env });

async function relay(prompt: string, stream: ReadableStreamDirectController): Promise<void> {
  await acp.prompt(prompt, (deltas) => {
    if (joined) void stream.write(event(deltas.join("")));
    else for (const delta of deltas) void stream.write(event(delta));
  });
  await stream.write("data: [DONE]\n\n");
  await stream.end();
}

const server = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  async fetch(request) {
    const { messages } = (await request.json()) as { messages: { content: string }[] };
    return new Response(
      new ReadableStream({ type: "direct", pull: (stream) => relay(messages.at(-1)!.content, stream) }),
    );
  },
});
console.log(server.url.origin);
