import { describe, expect, test } from "bun:test";
import { requireSupportedRuntime } from "../../src/wire/runtime.ts";
import * as bun from "../../src/wire/runtime-bun.ts";
import * as node from "../../src/wire/runtime-node.ts";

async function textOf(pipe) {
  let text = "";
  for (let chunk; (chunk = await pipe.read());) text += Buffer.from(chunk).toString();
  return text;
}

describe.each(Object.entries({ bun, node }))("the %s runtime", (_, { spawn, serve }) => {
  const start = (script) => spawn({ argv: ["/bin/sh", "-c", script], cwd: "/", env: { A: "a" }, lifeline: true });

  test("keeps a process's output for a late reader, and gives a signal as an exit code", async () => {
    const child = await start('read -r line; echo "$line$A"; echo bye >&2; read -r _ <&3; kill $$');
    child.write("in\n");
    child.closeLifeline();
    expect([await child.exited, await textOf(child.stdout), await textOf(child.stderr)]).toEqual([
      143,
      "ina\n",
      "bye\n",
    ]);
  });

  test("serves on loopback, bounds a body, and tells the handler when its client leaves", async () => {
    const [arrived, left] = [Promise.withResolvers(), Promise.withResolvers()];
    const handler = async (request) => {
      if (request.method === "POST") return Response.json([request.headers.get("x"), await request.text()]);
      request.signal.addEventListener("abort", left.resolve);
      arrived.resolve();
      return left.promise.then(() => new Response(null));
    };
    const server = await serve(handler, { maxBodyBytes: 4 });
    const post = (body) => fetch(server.origin, { method: "POST", headers: { x: "y" }, body });
    expect(server.origin).toStartWith("http://127.0.0.1:");
    expect([await (await post("four")).json(), (await post("seven!!")).status]).toEqual([["y", "four"], 413]);

    const client = new AbortController();
    fetch(server.origin, { signal: client.signal }).catch(() => {});
    await arrived.promise;
    client.abort();
    await left.promise;
    await server.close();
  });
});

test("a Node from before 22.13 is refused by name", () => {
  for (const version of ["22.13.0", "22.100.0", "24.0.0"]) requireSupportedRuntime({ node: version });
  for (const version of ["20.20.2", "22.9.0", "22.12.0"]) {
    expect(() => requireSupportedRuntime({ node: version })).toThrow(
      `needs Node 22.13 or later, and this is Node ${version}`,
    );
  }
});
