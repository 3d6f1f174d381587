/** The least that an endpoint can do: it parses the request, and streams back how many messages it held. */
const server = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  async fetch(request) {
    const { messages } = (await request.json()) as { messages: unknown[] };
    return new Response(`data: {"choices":[{"delta":{"content":"${messages.length}"}}]}\n\ndata: [DONE]\n\n`);
  },
});
console.log(server.url.origin);
